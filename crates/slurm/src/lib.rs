//! The thin edge towards Slurm: what it tells the hooks, its files, its commands and its library.

pub mod cgroup;
pub mod child;
pub mod cluster;
pub mod conf;
pub mod gres;
mod hook_env;
pub mod hostlist;
mod install;
pub mod libslurm;
pub mod listing;
pub mod process;
pub mod sacct;
pub mod scontrol;
pub mod stdout_pattern;

use std::time::Duration;

pub use hook_env::HookEnv;
pub use install::Installation;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not set or not valid; only slurmd should run this program")]
    Environment(&'static str),
    #[error("bad host list: {0}")]
    HostList(&'static str),
    #[error("the output file's name is longer than {} bytes", stdout_pattern::MAX_BYTES)]
    PatternTooLong,
    #[error("{program}: {source}")]
    Run { program: String, source: std::io::Error },
    #[error("{program} did not finish in {:.1} s", limit.as_secs_f32())]
    TimedOut { program: String, limit: Duration },
    #[error("{program} failed: {message}")]
    Failed { program: String, message: String },
    #[error("{program} printed something unexpected: {what}")]
    Output { program: &'static str, what: String },
    #[error("libslurm: {0}")]
    Library(String),
    #[error("{0}")]
    Dump(String),
    #[error("{0}")]
    Io(#[from] std::io::Error),
}
