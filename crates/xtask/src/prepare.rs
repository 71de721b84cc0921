//! Sets up what the lab needs, on a machine that may have nothing but Rust.

use std::fs::{self, File};
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};
use gpuacct_lab::layout;

use crate::apt;
use crate::build::Build;
use crate::install::Tree;
use crate::shell::{self, announce};

/// Each program or file, and the Debian package that has it.
const LAB_TOOLS: [(&str, &str); 7] = [
    ("cc", "gcc"),
    ("git", "git"),
    (apt::KEYRING, "debian-archive-keyring"),
    ("debootstrap", "debootstrap"),
    ("unshare", "util-linux"),
    ("nsenter", "util-linux"),
    ("pgrep", "procps"),
];
pub const BROWSER: [(&str, &str); 2] =
    [("chromium", "chromium"), ("chromedriver", "chromium-driver")];
const SIMULATOR_FILES: [(&str, &str); 4] = [
    ("gpusim", "local/bin/gpusim"),
    ("gpuload", "local/bin/gpuload"),
    ("libgpusim_nvml.so", "lib/libnvidia-ml.so.1"),
    ("libgpusim_nvml.so", "lib/libcuda.so.1"),
];

pub fn lab(task: &str, releases: &[&str], more_tools: &[(&str, &str)], build: Build) -> Result<()> {
    shell::need_root(task, "to make the namespaces that hold its private Slurm cluster")?;
    apt::provide(&[&LAB_TOOLS, more_tools].concat())?;
    // Making a tree leaves a core and the network idle by turns, so the compiler runs meanwhile.
    thread::scope(|scope| {
        let trees = scope.spawn(|| releases.iter().try_for_each(|release| debian_tree(release)));
        let programs = programs(releases, build);
        trees.join().expect("it doesn't panic").and(programs)
    })
}

fn programs(releases: &[&str], build: Build) -> Result<()> {
    let stage = |release: &&str| Tree::under_usr(&layout::stage(release)).install(build, release);
    releases.iter().try_for_each(stage)?;
    announce("Building the simulated drivers");
    Tree::under_usr(&layout::simulator()).add_programs(&build.simulator()?, &SIMULATOR_FILES)
}

/// The identity provider and axe-core.
pub fn web_tools() -> Result<()> {
    apt::provide(&[("npm", "npm")])?;
    shell::run(Command::new("npm").args(["ci", "--silent"]).current_dir(layout::web_tools()))
}

fn debian_tree(release: &str) -> Result<()> {
    let tree = layout::tree(release);
    announce(&format!(
        "Preparing Debian with Slurm {release} in {} (a few minutes, once)",
        tree.display()
    ));
    fs::create_dir_all(tree.parent().unwrap_or(&tree))?;
    let log_path = tree.with_file_name(format!("{release}.log"));
    let log = File::create(&log_path)?;
    let mut builder = Command::new(layout::workspace().join("tests/lab/build-tree"));
    let status = builder.arg(release).arg(&tree).stderr(log.try_clone()?).stdout(log).status()?;
    ensure!(status.success(), "can't prepare Slurm {release}; see {}", log_path.display());
    Ok(())
}
