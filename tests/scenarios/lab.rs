//! The lab leaves nothing on the host.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs};

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;

const IS_CHILD: &str = "GPUACCT_LAB_TEST_CHILD";

/// Runs `test` again in a child process, under `wrapper`.
fn rerun(test: &str, wrapper: &[&str]) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(env::current_exe().unwrap()).args(["--exact", test, "--nocapture"]);
    command.env(IS_CHILD, "1").stdout(Stdio::piped());
    command
}

#[scenario(slow)]
fn ctrl_c_leaves_no_process_mount_cgroup_or_file() {
    if env::var_os(IS_CHILD).is_some() {
        let lab = Lab::of(2).start();
        lab.submit("-N2 --gres=gpu:1", "srun gpuload --secs 900 & pause").await_pause();
        println!("\nrunning {}", lab.path("/proc/1/ns/net").read_link().unwrap().display());
        return until("Ctrl-C", || false);
    }
    let temp = tempfile::tempdir().unwrap();
    // A run that a shell put in the background ignores Ctrl-C.
    let test = "lab::ctrl_c_leaves_no_process_mount_cgroup_or_file::SLOW";
    let mut command = rerun(test, &["--default-signal=INT"]);
    let mut child = command.env("TMPDIR", temp.path()).process_group(0).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let network =
        lines.find_map(|line| Some(format!("net:{}", line.strip_prefix("running net:")?))).unwrap();
    let name = fs::read_dir(temp.path()).unwrap().next().unwrap().unwrap().file_name();
    let traces = || {
        let search = r#"find /sys/fs/cgroup "$1" -name "$2"; grep -h "$2" /proc/mounts; readlink /proc/[0-9]*/ns/net | grep -F "$3""#;
        let output = Command::new("sh")
            .args(["-c", search, "sh"])
            .arg(temp.path())
            .arg(&name)
            .arg(&network)
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert!(traces().lines().count() > 10, "{}", traces());
    assert!(
        Command::new("kill")
            .args(["-INT", "--", &format!("-{}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    assert!(!child.wait().unwrap().success());
    until("every trace to go", || traces().is_empty());
}

#[scenario(slow)]
fn it_starts_on_a_host_with_only_cgroup_v2() {
    if env::var_os(IS_CHILD).is_some() {
        assert!(!gpuacct_lab::layout::host_has_cgroup_v1());
        let lab = Lab::of(2).start();
        return lab
            .submit("-N2 --gres=gpu:1", crate::LOAD_BY_NODE)
            .completed()
            .assert_exact([3, 2, 200, 300]);
    }
    let only_v2 = r#"umount -R /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup; exec "$@""#;
    let wrapper = ["unshare", "--mount", "sh", "-ec", only_v2, "sh"];
    let output =
        rerun("lab::it_starts_on_a_host_with_only_cgroup_v2::SLOW", &wrapper).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}
