//! Compilers that link against EL8's glibc, from conda-forge. They live under target/.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use gpuacct_lab::layout;

use super::X86_64;
use crate::shell::{self, announce};

const GLIBC: [u32; 2] = [2, 28];
/// The standard library for aarch64 must be of the compiler's own build.
const RUST: &str = "1.94.0";
const GCC: &str = "14";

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
        if !wanted.iter().all(|package| present.lines().any(|it| it == package)) {
            let cure = "install it from https://mamba.readthedocs.io, or use `cargo xtask install`";
            ensure!(
                shell::is_on_path("micromamba"),
                "packaging fetches its compilers with micromamba; {cure}"
            );
            announce(&format!("Fetching compilers from conda-forge into {}", folder.display()));
            let _ = fs::remove_dir_all(&folder);
            let mut fetch = Command::new("micromamba");
            fetch.args([
                "create",
                "--quiet",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
            ]);
            shell::run(fetch.arg("--prefix").arg(&folder).args(&wanted))?;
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

    /// Cargo, set to build for `arch`, and the folder that it builds into.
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

/// Refuses a newer glibc, and a search path, which would have root load libraries from the builder's folder.
pub fn check_portable(program: &Path) -> Result<()> {
    let mut readelf = Command::new("readelf");
    let listing = String::from_utf8(shell::output(
        readelf.args(["--wide", "--dynamic", "--version-info"]).arg(program),
    )?)?;
    let versions =
        listing.split("Name: GLIBC_").skip(1).filter_map(|rest| rest.split_whitespace().next());
    let numbers =
        |version: &str| version.split('.').map(|it| it.parse().unwrap_or(u32::MAX)).collect();
    let newest: Option<Vec<u32>> = versions.map(numbers).max();
    ensure!(
        newest.as_ref().is_some_and(|it| it[..] <= GLIBC[..]),
        "{} needs glibc {newest:?}",
        program.display()
    );
    ensure!(!listing.contains("PATH)"), "{} has a library search path", program.display());
    Ok(())
}
