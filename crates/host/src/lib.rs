//! Measures what a job uses of its node besides the GPUs.
//!
//! A [`Probe`] finds the job's cgroup, and has each of the [`Sources`] take a sample. Every source
//! is one file under `sources/`. A sample may block, so the watcher takes it on another thread.
#![forbid(unsafe_code)]

mod activity;
mod binding;
mod block_devices;
mod census;
pub mod claims;
mod counters;
mod cpu_model;
mod held_up;
mod lanes;
#[cfg(test)]
mod made_up;
mod meters;
mod mounts;
mod pace;
mod perf_units;
mod ports;
mod power_limits;
mod power_shares;
mod probe;
mod source;
mod sources;
mod spans;
mod tool;

pub use activity::HostActivity;
pub use binding::is_bound_far_from;
pub use census::Census;
pub use pace::Pace;
pub use probe::{Occasion, Probe};
pub use source::{GpuDraw, Moment};
pub use sources::{Sources, own_gpu_joules, survey};
