//! Installing from a clone, outside this checkout. These build what is committed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use gpuacct_lab::{Lab, layout, manual};
use gpuacct_marks::scenario;

use crate::{LOAD_BY_NODE, TITLE};

/// Moves Slurm to where none of the usual places leads. The links stand in for the users' PATH.
const SLURM_UNDER_OPT: &str = "prefix=/opt/site/slurm-current; mkdir -p $prefix/{bin,sbin,lib}
    mv /usr/bin/{sacct,scontrol,squeue} $prefix/bin; cp -L /usr/sbin/{slurmd,slurmstepd} $prefix/sbin
    mv /usr/lib/*/libslurm.so* $prefix/lib; ln -sf $prefix/bin/* $prefix/sbin/* /usr/sbin";

/// Makes the shell a user who can write nothing of root's. They may read it, since Rust and this
/// checkout can be in root's home.
const AS_NOBODY: &str = "chown -R 65534 . $HOME $CARGO_TARGET_DIR
    exec setpriv --reuid 65534 --regid 65534 --clear-groups --securebits +no_setuid_fixup \\
        --inh-caps +dac_read_search --ambient-caps +dac_read_search";

/// Runs the manual's lines with a local git URL. `become_user` starts their shell.
fn as_written(lines: &str, folder: &Path, become_user: &str) -> String {
    // The builds share a folder, from which each then copies its programs.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // The compiler gets only the CPU time that the other scenarios leave.
    let mut shell = Command::new("nice");
    shell.args(["-n", "19", "bash", "-ec", &format!("{become_user} bash -ec \"$0\""), lines]);
    shell.current_dir(folder);
    shell.env("URL", format!("file://{}", layout::workspace().display()));
    // In our own build folder, the clone's crates would pass for ours.
    let target = layout::target().join("from-source");
    // cargo takes a git source for unchanged, so an earlier commit's crates would pass too.
    for built in fs::read_dir(target.join("release/.fingerprint")).into_iter().flatten().flatten() {
        if built.file_name().to_string_lossy().starts_with("gpuacct") {
            fs::remove_dir_all(built.path()).unwrap();
        }
    }
    give_own_home(&mut shell, &target.join("home"));
    shell.env("CARGO_TARGET_DIR", target);
    // The packages' build tests the optimised code, which takes four times as long to compile.
    shell.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_INSTALL_ROOT", folder);
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// cargo writes to its home. The host's settings are kept, since they may name a mirror.
fn give_own_home(shell: &mut Command, home: &Path) {
    let hosts = |variable, usual| {
        env::var_os(variable).map_or(env::home_dir().unwrap().join(usual), PathBuf::from)
    };
    fs::create_dir_all(home.join(".cargo")).unwrap();
    if let Ok(settings) = fs::read(hosts("CARGO_HOME", ".cargo").join("config.toml")) {
        fs::write(home.join(".cargo/config.toml"), settings).unwrap();
    }
    // git refuses to read another user's repository.
    fs::write(home.join(".gitconfig"), "[safe]\ndirectory = *\n").unwrap();
    shell.env("RUSTUP_HOME", hosts("RUSTUP_HOME", ".rustup"));
    shell.env("HOME", home).env("CARGO_HOME", home.join(".cargo"));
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
    let lines = manual::blocks("docs/install.md", "From source", "sh").remove(0);
    let printed = as_written(&(lines.trim_end().to_owned() + place), folder.path(), "");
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
fn the_readme_gives_a_user_the_command_and_a_report() {
    let lines = manual::blocks("README.md", "gpuacct", "sh").remove(0);
    let (install, run) = lines.split_once('\n').unwrap();
    let folder = tempfile::tempdir().unwrap();
    as_written(install, folder.path(), AS_NOBODY);
    let command = folder.path().join("bin/gpuacct");
    assert_eq!(command.metadata().unwrap().uid(), 65534);

    let nothing = tempfile::tempdir().unwrap();
    let lab = Lab::of(1).gpus(1).newcomer_with(nothing.path()).start();
    lab.alice("! command -v gpuacct || exit 1; mkdir bin; printf '#!/bin/sh\\ngpuload --secs 5' >bin/python; chmod +x bin/*");
    fs::copy(command, lab.path("/home/alice/bin/gpuacct")).unwrap();
    let report = lab.run("n1", "alice", &format!("exec 2>&1; PATH=$PWD/bin:$PATH\n{run}"));
    assert!(
        report.starts_with("Summary Report for Command \"python\" on n1\nEfficient: "),
        "{report}"
    );

    fs::write(lab.path("/home/alice/week.txt"), gpuacct_lab::story::week(20)).unwrap();
    assert!(lab.alice("bin/gpuacct top --from week.txt").contains("wasted"));
}
