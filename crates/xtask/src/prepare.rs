//! Sets up what the lab needs, on a machine that may have nothing but Rust.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use gpuacct_lab::layout;

use crate::install::{self, Tree};
use crate::shell::{self, announce};

/// Each program or file, and the Debian package that has it.
const LAB_TOOLS: [(&str, &str); 7] = [
    ("cc", "gcc"),
    ("git", "git"),
    ("/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring"),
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

pub fn lab(task: &str, releases: &[&str], more_tools: &[(&str, &str)]) -> Result<()> {
    shell::need_root(task, "to make the namespaces that hold its private Slurm cluster")?;
    host_tools(&[&LAB_TOOLS, more_tools].concat())?;
    announce("Building the simulated NVIDIA driver");
    install::build(&mut shell::cargo(), &["gpusim", "gpusim-nvml"])?;
    let built = layout::target().join("release");
    Tree::under_usr(&layout::simulator()).add_programs(&built, &SIMULATOR_FILES)?;
    for release in releases {
        debian_tree(release)?;
        Tree::under_usr(&layout::stage(release)).install(release)?;
    }
    Ok(())
}

/// The identity provider and axe-core.
pub fn web_tools() -> Result<()> {
    host_tools(&[("npm", "npm")])?;
    shell::run(Command::new("npm").args(["ci", "--silent"]).current_dir(layout::web_tools()))
}

pub fn host_tools(tools: &[(&str, &str)]) -> Result<()> {
    let missing = tools.iter().filter(|(program, _)| !shell::is_on_path(program));
    let packages: Vec<_> = missing.map(|(_, package)| *package).collect();
    if packages.is_empty() {
        return Ok(());
    }
    let names = packages.join(", ");
    ensure!(shell::is_on_path("apt-get"), "please install these first: {names}");
    announce(&format!("Installing {names} with apt-get"));
    // One unreachable source of the host's need not stop the rest.
    let _ = shell::run(Command::new("apt-get").args(["update", "-qq"]));
    let mut apt = Command::new("apt-get");
    apt.args(["install", "-qq", "-y", "--no-install-recommends"]).args(packages);
    shell::run(apt.env("DEBIAN_FRONTEND", "noninteractive"))
}

/// Shows a dot for every few lines, and keeps the lines in a log.
fn debian_tree(release: &str) -> Result<()> {
    let tree = layout::tree(release);
    announce(&format!(
        "Preparing Debian with Slurm {release} in {} (a few minutes, once)",
        tree.display()
    ));
    fs::create_dir_all(tree.parent().unwrap_or(&tree))?;
    let log_path = tree.with_file_name(format!("{release}.log"));
    let mut log = File::create(&log_path)?;
    let mut builder = Command::new(layout::workspace().join("tests/lab/build-tree"));
    let builder = builder.arg(release).arg(&tree).stdout(Stdio::piped()).stderr(log.try_clone()?);
    let mut builder = builder.spawn()?;
    let lines = BufReader::new(builder.stdout.take().expect("it was piped")).split(b'\n');
    let mut dotted = false;
    for (number, line) in lines.enumerate() {
        log.write_all(&[&line?[..], b"\n"].concat())?;
        if number % 20 == 0 {
            eprint!(".");
            dotted = true;
        }
    }
    if dotted {
        eprintln!();
    }
    ensure!(builder.wait()?.success(), "that failed; see {}", log_path.display());
    Ok(())
}
