//! Measures what a job uses of its node besides the GPUs.
//!
//! A [`Probe`] finds the job's cgroup, and has each of the [`Sources`] take a sample. Every source
//! is one file under `sources/`. A sample may block, so the watcher takes it on another thread.
#![forbid(unsafe_code)]

mod census;
pub mod claims;
mod counters;
mod pace;
mod probe;
mod source;
mod sources;

pub use census::Census;
pub use pace::Pace;
pub use probe::Probe;
pub use sources::Sources;
