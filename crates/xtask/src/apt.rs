//! Debian's packages, installed on the host or only unpacked.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{self, announce};

pub const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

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

/// Unpacks the packages as that suite has them now, without their dependencies. apt checks their
/// signatures, and keeps its sources and lists in a folder of its own.
pub fn unpack(mirror: &str, suite: &str, area: &str, packages: &[&str], into: &Path) -> Result<()> {
    let own = tempfile::tempdir()?;
    let [sources, settings, downloads] =
        ["sources.list", "apt.conf", "downloads"].map(|name| own.path().join(name));
    fs::create_dir(&downloads)?;
    fs::write(&sources, format!("deb [signed-by={KEYRING}] {mirror} {suite} {area}\n"))?;
    // The host's other settings stay, since they may name a proxy. Its hooks would change the host.
    let text = format!(
        r#"#clear APT::Update;
        Dir::Etc {{ SourceList {sources:?}; SourceParts "-"; Preferences "-"; PreferencesParts "-"; }};
        Dir::State {own:?}; Dir::State::Status "/dev/null"; Dir::Cache {own:?};
        APT::Default-Release "";"#,
        own = own.path()
    );
    fs::write(&settings, text)?;
    for task in [&["update", "--error-on=any"][..], &[&["download"], packages].concat()] {
        let mut apt = Command::new("apt-get");
        shell::output(apt.arg("--config-file").arg(&settings).args(task).current_dir(&downloads))?;
    }
    for package in fs::read_dir(downloads)? {
        shell::run(Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(into))?;
    }
    Ok(())
}
