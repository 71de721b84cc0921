//! Packages from conda-forge.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::apt;
use crate::shell::{self, announce};

/// conda's own installer as a library. Debian packages no program that reads conda-forge.
const RATTLER: &str = "py-rattler==0.30.0";
const INSTALL: &str = "
import asyncio, os, sys, rattler
async def install(prefix, *specs):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(['conda-forge'], specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
# rattler's threads can crash Python while it shuts down, so this skips the shutdown.
os._exit(0)
";

/// Installs the packages into the folder, unless it has them.
pub fn provide(folder: &Path, packages: &[String], what: &str) -> Result<()> {
    let stamp = folder.join(".packages");
    let present = fs::read_to_string(&stamp).unwrap_or_default();
    if packages.iter().all(|package| present.lines().any(|line| line == package)) {
        return Ok(());
    }
    announce(&format!("Fetching {what} from conda-forge into {}", folder.display()));
    let _ = fs::remove_dir_all(folder);
    install(folder, packages)?;
    Ok(fs::write(stamp, packages.join("\n"))?)
}

fn install(folder: &Path, packages: &[String]) -> Result<()> {
    // Debian's venv can't install pip without the package that has these wheels.
    apt::provide(&[("python3", "python3"), ("/usr/share/python-wheels", "python3-venv")])?;
    let venv = tempfile::tempdir()?;
    shell::run(Command::new("python3").args(["-m", "venv"]).arg(venv.path()))?;
    let python = || Command::new(venv.path().join("bin/python"));
    shell::run(python().args(["-m", "pip", "install", "--quiet", "--only-binary=:all:", RATTLER]))?;
    shell::run(python().args(["-c", INSTALL]).arg(folder).args(packages))
}
