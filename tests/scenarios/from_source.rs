//! Installing from a clone, outside this checkout. These build what is committed.

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use gpuacct_lab::{Lab, layout, manual};
use gpuacct_marks::scenario;

use crate::{LOAD_BY_NODE, TITLE};

/// Moves Slurm to where none of the usual places leads. The links stand in for the users' PATH.
const SLURM_UNDER_OPT: &str = "prefix=/opt/site/slurm-current; mkdir -p $prefix/{bin,sbin,lib}
    mv /usr/bin/{sacct,scontrol,squeue} $prefix/bin; cp -L /usr/sbin/{slurmd,slurmstepd} $prefix/sbin
    mv /usr/lib/*/libslurm.so* $prefix/lib; ln -sf $prefix/bin/* $prefix/sbin/* /usr/sbin";

/// Runs the manual's lines with a local git URL.
fn as_written(heading: &str, folder: &Path, more: &str) -> String {
    let lines = manual::blocks("docs/install.md", heading, "sh").remove(0);
    // The builds share a folder, from which each then copies its programs.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // The compiler gets only the CPU time that the other scenarios leave.
    let mut shell = Command::new("nice");
    shell.args(["-n", "19", "bash", "-ec", &format!("{}{more}", lines.trim_end())]);
    shell.current_dir(folder);
    shell.env("URL", format!("file://{}", layout::workspace().display()));
    // In our own build folder, the clone's crates would pass for ours.
    let target = layout::target().join("from-source");
    // cargo takes a git source for unchanged, so an earlier commit's crates would pass too.
    for built in
        std::fs::read_dir(target.join("release/.fingerprint")).into_iter().flatten().flatten()
    {
        if built.file_name().to_string_lossy().starts_with("gpuacct") {
            std::fs::remove_dir_all(built.path()).unwrap();
        }
    }
    shell.env("CARGO_TARGET_DIR", target);
    // The packages' build tests the optimised code, which takes four times as long to compile.
    shell.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_INSTALL_ROOT", folder);
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn runs_a_job(lab: &Lab) {
    let job = lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE);
    job.completed().assert_exact([3, 2, 200, 300]);
    assert!(job.report().starts_with(TITLE));
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_clone_installs_under_usr_or_another_prefix_with_slurm_under_opt() {
    let folder = tempfile::tempdir().unwrap();
    let place = " --slurm 24.11 --destdir ../usual; cargo xtask install --slurm 24.11 --destdir ../other --prefix /opt/tools";
    let printed = as_written("From source", folder.path(), place);
    let [usual, other] =
        printed.lines().filter(|line| line.starts_with("optional ")).collect::<Vec<_>>()[..]
    else {
        panic!("{printed}")
    };
    let setup = |tree, line| {
        let setup =
            Lab::of(2).release(layout::USUAL_RELEASE).newcomer_with(&folder.path().join(tree));
        setup.file("/etc/slurm/plugstack.conf", line).config(crate::IMPATIENT)
    };
    runs_a_job(&setup("usual", usual).start());

    let lab = setup("other", other).on_head(SLURM_UNDER_OPT).start();
    runs_a_job(&lab);
    assert!(lab.alice("/opt/tools/bin/gpuacct show 1").starts_with(TITLE));
    assert!(lab.on("n1", "/opt/tools/bin/gpuacct doctor").contains("libslurmfull.so"));

    // The timer's unit has neither Slurm on its PATH nor slurmd as a parent.
    lab.root("lab-head stop slurmdbd");
    let waiting = lab.submit("-w n1 --gres=gpu:1", "gpuload");
    waiting.report();
    lab.await_log("the record waits in the spool");
    lab.root("lab-head start slurmdbd");
    let flush =
        "env -i $(sed -n s/^ExecStart=//p /opt/tools/lib/systemd/system/gpuacct-flush.service)";
    gpuacct_lab::until("the flush to succeed", || {
        lab.try_run("n1", "root", flush).status.success()
    });
    waiting.completed().assert_exact([1, 1, 100, 100]);
}

#[scenario(slow)]
fn cargo_install_gives_a_user_the_command() {
    let folder = tempfile::tempdir().unwrap();
    as_written("The command alone", folder.path(), "");
    std::fs::write(folder.path().join("week.txt"), gpuacct_lab::story::week(20)).unwrap();
    let mut top = Command::new(folder.path().join("bin/gpuacct"));
    let output =
        top.args(["top", "--from", "week.txt"]).current_dir(folder.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("wasted"), "{output:?}");
}
