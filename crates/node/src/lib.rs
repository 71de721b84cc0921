//! All that runs on a compute node. `docs/architecture.md` shows how the processes fit together.

mod as_user;
mod claims;
pub mod collect;
pub mod delivery;
mod export;
pub mod files;
mod finished;
pub mod helper;
pub mod hooks;
pub mod imex;
mod inbox;
pub mod job;
pub mod live;
mod log;
pub mod message;
mod options;
mod report;
mod script;
mod site;
pub mod spool;
mod sys;
mod watch;

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Slurm(#[from] gpuacct_slurm::Error),
    #[error("{0}")]
    Record(#[from] gpuacct_record::Error),
    /// What a helper process said when it failed.
    #[error("{0}")]
    Task(String),
    #[error("refused a message: {0}")]
    Message(String),
    #[error("this node, {node}, is not in the job's list, {list}")]
    NotInJob { node: String, list: String },
    #[error("slurmdbd has no row for this attempt")]
    NoRow,
    #[error("slurmdbd doesn't show this attempt as ended yet")]
    NotEnded,
    #[error("the spool has reached spool.max_mib")]
    SpoolFull,
    #[error("gpuacct is switched off or on trial, or {} can't be read", gpuacct_config::PATH)]
    Held,
}

/// For `map_err`: names the file that an error is about.
fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    move |source| Error::File { path, source }
}
