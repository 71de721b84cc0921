//! Compilers that link against EL8's glibc, from conda-forge. They live under target/.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use gpuacct_lab::layout;

use crate::prepare;
use crate::shell::{self, announce};

pub const X86_64: &str = "x86_64";
const GLIBC: [u32; 2] = [2, 28];
/// The standard library for aarch64 must be of the compiler's own build.
const RUST: &str = "1.94.0";
const GCC: &str = "14";
/// conda's own installer as a library. Debian packages no program that reads conda-forge.
const RATTLER: &str = "py-rattler==0.30.0";
const INSTALL: &str = "
import asyncio, sys, rattler
async def install(prefix, *specs):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(['conda-forge'], specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
";

pub struct Toolchain(PathBuf);

impl Toolchain {
    pub fn fetch(archs: &[&str]) -> Result<Self> {
        let folder = layout::target().join("toolchain");
        let for_arch = |arch: &str| {
            let platform = if arch == X86_64 { "64" } else { arch };
            [
                format!("rust-std-{arch}-unknown-linux-gnu={RUST}"),
                format!("gcc_impl_linux-{platform}={GCC}"),
                format!("sysroot_linux-{platform}={}.{}", GLIBC[0], GLIBC[1]),
            ]
        };
        let archs = archs.iter().copied().chain([X86_64]);
        let wanted: Vec<_> = archs.flat_map(for_arch).chain([format!("rust={RUST}")]).collect();
        let stamp = folder.join(".packages");
        let present = fs::read_to_string(&stamp).unwrap_or_default();
        if !wanted.iter().all(|package| present.lines().any(|line| line == package)) {
            announce(&format!("Fetching compilers from conda-forge into {}", folder.display()));
            let _ = fs::remove_dir_all(&folder);
            install_from_conda_forge(&folder, &wanted)?;
            // conda-forge's specs only add its own lib/ to each program's search path.
            shell::run(
                Command::new("find")
                    .arg(folder.join("lib/gcc"))
                    .args(["-name", "specs", "-delete"]),
            )?;
            fs::write(stamp, wanted.join("\n"))?;
        }
        Ok(Self(folder))
    }

    /// Gives a cargo command that builds for `arch`, and the folder that it builds into.
    pub fn cargo(&self, arch: &str) -> (Command, PathBuf) {
        let (mut cargo, target) = (shell::cargo(), layout::target().join("portable"));
        for arch in [arch, X86_64] {
            let linker = self.0.join(format!("bin/{arch}-conda-linux-gnu-gcc"));
            cargo.env(
                format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_LINKER", arch.to_uppercase()),
                linker,
            );
        }
        let triple = format!("{arch}-unknown-linux-gnu");
        cargo.env("RUSTC", self.0.join("bin/rustc")).env("CARGO_TARGET_DIR", &target);
        cargo.env("CARGO_BUILD_TARGET", &triple);
        (cargo, target.join(triple).join("release"))
    }
}

fn install_from_conda_forge(folder: &Path, packages: &[String]) -> Result<()> {
    // Debian's venv can't install pip without the package that has these wheels.
    prepare::host_tools(&[("python3", "python3"), ("/usr/share/python-wheels", "python3-venv")])?;
    let venv = tempfile::tempdir()?;
    shell::run(Command::new("python3").args(["-m", "venv"]).arg(venv.path()))?;
    let python = || Command::new(venv.path().join("bin/python"));
    shell::run(python().args(["-m", "pip", "install", "--quiet", "--only-binary=:all:", RATTLER]))?;
    shell::run(python().args(["-c", INSTALL]).arg(folder).args(packages))
}

/// Refuses a newer glibc, and a search path, which would have root load libraries from the builder's folder.
pub fn check_portable(program: &Path) -> Result<()> {
    let mut readelf = Command::new("readelf");
    let listing = String::from_utf8(shell::output(
        readelf.args(["--wide", "--dynamic", "--version-info"]).arg(program),
    )?)?;
    let versions =
        listing.split("Name: GLIBC_").skip(1).filter_map(|rest| rest.split_whitespace().next());
    let numbers = |version: &str| {
        version.split('.').map(|number| number.parse().unwrap_or(u32::MAX)).collect()
    };
    let newest: Option<Vec<u32>> = versions.map(numbers).max();
    ensure!(
        newest.as_ref().is_some_and(|version| version[..] <= GLIBC[..]),
        "{} needs glibc {newest:?}",
        program.display()
    );
    ensure!(!listing.contains("PATH)"), "{} has a library search path", program.display());
    Ok(())
}
