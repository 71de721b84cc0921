//! The ways in which gpuacct is compiled. Each costs minutes, so a run uses as few as it can.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use gpuacct_lab::layout;

use crate::shell;
use crate::toolchain::Toolchain;

pub const RELEASES: [&str; 8] =
    ["22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05"];
const PACKAGES: [&str; 6] = [
    "gpuacct",
    "gpuacct-node",
    "gpuacct-python",
    "gpuacct-prolog",
    "gpuacct-epilog",
    "gpuacct-spank",
];
/// The portal is a package of its own. This is its crate, its program and its unit.
pub const PORTAL: &str = "gpuacct-portal";
const SIMULATOR: [&str; 2] = ["gpusim", "gpusim-nvml"];

#[derive(Clone, Copy)]
pub enum Build<'a> {
    /// Unoptimised and without the portal, which is the quickest.
    Demo,
    /// Unoptimised and together with the tests, so that both share their dependencies.
    WithTests,
    /// As `cargo xtask install` builds it.
    Release,
    /// As the packages for that machine have it.
    Packaged(&'a Toolchain, &'a str),
}

impl Build<'_> {
    pub fn has_portal(self) -> bool {
        !matches!(self, Self::Demo)
    }

    /// Builds gpuacct with the plugin for that Slurm release, and returns the folder that has it.
    pub fn product(self, release: &str) -> Result<PathBuf> {
        ensure!(
            RELEASES.contains(&release),
            "gpuacct doesn't know Slurm {release}; it knows {}",
            RELEASES.join(", ")
        );
        let (mut cargo, built) = self.cargo(&[&PACKAGES[..], &[PORTAL]].concat());
        // The usual release is the plugin's default, and naming it would have it compiled again.
        if release == layout::USUAL_RELEASE {
            cargo.env_remove("GPUACCT_SLURM_RELEASE");
        } else {
            cargo.env("GPUACCT_SLURM_RELEASE", release);
        }
        shell::run(&mut cargo).map(|()| built)
    }

    /// Builds the simulated driver, and returns the folder that has it. No package has it.
    pub fn simulator(self) -> Result<PathBuf> {
        let build = if let Self::Packaged(..) = self { Self::WithTests } else { self };
        let (mut cargo, built) = build.cargo(&SIMULATOR);
        shell::run(&mut cargo).map(|()| built)
    }

    /// The unoptimised builds always take the same packages, since cargo would compile the
    /// dependencies again for another choice.
    fn cargo(self, packages: &[&str]) -> (Command, PathBuf) {
        let (mut cargo, built) = match self {
            Self::Demo | Self::WithTests => (shell::cargo(), layout::target().join("debug")),
            Self::Release => (shell::cargo(), layout::target().join("release")),
            Self::Packaged(toolchain, arch) => toolchain.cargo(arch),
        };
        let named = |names: &[&str]| -> Vec<_> {
            names.iter().map(|name| format!("--package={name}")).collect()
        };
        cargo.args(["build", "--locked"]);
        match self {
            Self::Demo => cargo.args(named(&PACKAGES)).args(named(&SIMULATOR)),
            Self::WithTests => cargo.args(["--workspace", "--lib", "--bins", "--test=scenarios"]),
            Self::Release | Self::Packaged(..) => cargo.arg("--release").args(named(packages)),
        };
        (cargo, built)
    }
}
