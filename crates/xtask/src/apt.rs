//! Debian's packages on the host.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{self, announce};

/// Takes each program or file, and the package that has it.
pub fn provide(tools: &[(&str, &str)]) -> Result<()> {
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
    apt.args(["install", "-qq", "-y", "--no-remove", "--no-install-recommends"]).args(packages);
    shell::run(apt.env("DEBIAN_FRONTEND", "noninteractive"))
}
