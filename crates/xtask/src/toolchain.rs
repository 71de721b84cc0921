//! Compilers that link against EL8's glibc, from conda-forge. They live under target/.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use gpuacct_lab::layout;

use crate::{conda, shell};

pub const X86_64: &str = "x86_64";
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
        conda::provide(&folder, &wanted, "compilers")?;
        // conda-forge's specs only add its own lib/ to each program's search path.
        shell::run(
            Command::new("find").arg(folder.join("lib/gcc")).args(["-name", "specs", "-delete"]),
        )?;
        Ok(Self(folder))
    }

    /// Gives a cargo command that builds for `arch`, and the folder that it builds into.
    pub fn cargo(&self, arch: &str) -> (Command, PathBuf) {
        let (mut cargo, target) = (shell::cargo(), layout::target().join("portable"));
        for arch in [arch, X86_64] {
            let tool = |name| self.0.join(format!("bin/{arch}-conda-linux-gnu-{name}"));
            // The portal has SQLite and ring, which are in C.
            cargo.env(format!("CC_{arch}_unknown_linux_gnu"), tool("gcc"));
            cargo.env(format!("AR_{arch}_unknown_linux_gnu"), tool("ar"));
            cargo.env(
                format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_LINKER", arch.to_uppercase()),
                tool("gcc"),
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
