//! What can go wrong between a job's prolog and its row in slurmdbd.

use std::io;
use std::path::{Path, PathBuf};

/// The crates that run on a node share this type.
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
    #[error("{0} has no address but loopback here; give it one in NodeAddr")]
    NoAddress(String),
    /// sacct gave no answer at all, so other records are unlikely to fare better.
    #[error("{0}")]
    Outage(gpuacct_slurm::Error),
    #[error("slurmdbd has not answered for other jobs on this node")]
    Crowded,
    #[error("slurmdbd has no row for this attempt")]
    NoRow,
    #[error("slurmdbd doesn't show this attempt as ended yet")]
    NotEnded,
    #[error("the spool has reached spool.max_mib")]
    SpoolFull,
    #[error("a watcher is still working on it")]
    InHand,
    #[error("{0}; it is set aside in {folder}", folder = crate::paths::SET_ASIDE)]
    SetAside(Box<Error>),
    #[error("it took the figures, and sent no receipt")]
    NoReceipt,
    #[error("a later gpuacct wrote it, in format {0}; upgrade gpuacct on this node")]
    LaterFormat(u32),
    #[error("gpuacct is switched off or on trial, or its gpuacct.toml can't be read")]
    Held,
    /// It holds what went wrong with each relay.
    #[error("{0}")]
    Relay(String),
    #[error("{relays}; and directly: {direct}")]
    NoRoute { relays: Box<Error>, direct: Box<Error> },
}

impl Error {
    pub fn is_outage(&self) -> bool {
        match self {
            Self::NoRoute { direct, .. } => direct.is_outage(),
            other => matches!(other, Self::Outage(_) | Self::Crowded),
        }
    }

    /// Names the file that an error is about. Pass the result to `map_err`.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        move |source| Self::File { path, source }
    }
}

impl From<gpuacct_os::Error> for Error {
    fn from(error: gpuacct_os::Error) -> Self {
        match error {
            gpuacct_os::Error::File { path, source } => Self::File { path, source },
            gpuacct_os::Error::Io(error) => Self::Io(error),
            of_a_child => Self::Slurm(of_a_child.into()),
        }
    }
}
