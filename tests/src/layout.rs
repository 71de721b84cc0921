//! Where `cargo xtask` puts what the lab is made of.

use std::path::{Path, PathBuf};

pub const RELEASES: [&str; 3] = ["22.05", "24.11", "26.05"];
pub const USUAL_RELEASE: &str = "24.11";
/// Names the Slurm release for scenarios that don't ask for one.
pub const RELEASE_VARIABLE: &str = "GPUACCT_LAB_SLURM";
/// The releases of NVIDIA's driver whose libraries the tests fetch, oldest first. Each has its Debian
/// suite, and its packages of NVML and CUDA.
pub const DRIVERS: [(u32, &str, [&str; 2]); 4] = [
    (470, "bookworm", ["libnvidia-tesla-470-ml1", "libnvidia-tesla-470-cuda1"]),
    (525, "bookworm", ["libnvidia-tesla-ml1", "libnvidia-tesla-cuda1"]),
    (535, "bookworm", ["libnvidia-ml1", "libcuda1"]),
    (550, "trixie", ["libnvidia-ml1", "libcuda1"]),
];

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the lab is in the workspace")
}

pub fn target() -> PathBuf {
    workspace().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// This folder holds Debian with that Slurm.
pub fn tree(release: &str) -> PathBuf {
    target().join("lab").join(release)
}

/// gpuacct as `cargo xtask install` lays it out.
pub fn stage(release: &str) -> PathBuf {
    target().join("lab").join(format!("{release}-stage"))
}

pub fn simulator() -> PathBuf {
    target().join("lab/simulator")
}

/// The npm packages that the pages' tests use.
pub fn web_tools() -> PathBuf {
    workspace().join("tests/web")
}

/// A proxy from conda-forge.
pub fn oauth2_proxy() -> PathBuf {
    target().join("oauth2-proxy")
}

/// This folder holds that release's real `libnvidia-ml.so.1` and `libcuda.so.1`.
pub fn driver(release: u32) -> PathBuf {
    target().join("drivers").join(release.to_string())
}

/// A layer for the lab's root, with conda-forge's Apptainer in `opt/apptainer`.
pub fn apptainer() -> PathBuf {
    target().join("lab/apptainer")
}

/// A layer for the lab's root, with conda-forge's Python and PyTorch in `opt/torch`.
pub fn torch() -> PathBuf {
    target().join("lab/torch")
}

pub fn packages() -> PathBuf {
    target().join("packages")
}

pub fn release() -> String {
    std::env::var(RELEASE_VARIABLE).unwrap_or(USUAL_RELEASE.to_owned())
}

/// Without cgroup v1, the lab runs without Slurm's cgroup plugins.
pub fn host_has_cgroup_v1() -> bool {
    let has =
        |controller: &str| Path::new("/sys/fs/cgroup").join(controller).join("tasks").exists();
    ["freezer", "memory", "cpuacct", "cpuset", "devices"].into_iter().all(has)
}
