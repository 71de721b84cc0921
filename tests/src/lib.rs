//! Starts a private, real Slurm cluster with gpuacct installed, and runs jobs on it.
//!
//! Slurm, MariaDB and munge are Debian's. Only the GPUs are simulated. Whatever goes wrong panics,
//! as suits a test.
#![forbid(unsafe_code)]

pub mod browser;
mod cluster;
mod frozen;
mod job;
pub mod layout;
pub mod made_up;
pub mod manual;
pub mod peers;
mod setup;
pub mod story;
mod waiting;

pub use cluster::Lab;
pub use frozen::{assert_kept, assert_opens_whole};
pub use job::{Job, Outcome};
pub use setup::{Install, Setup};
pub use waiting::{eventually, until};

/// A figure of this process's memory, such as `VmHWM`, in KiB.
pub fn own_memory_kib(figure: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// A row of the benchmark's table.
pub fn print_figure(figure: &str, measured: String, target: &str, met: bool) {
    println!("| {figure} | {measured} | {target}{} |", if met { "" } else { ": MISSED" });
}
