//! Why the relay can't start.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Os(#[from] gpuacct_os::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Protocol(#[from] gpuacct_protocol::Error),
    #[error("no node would reach a relay here; add {0:?} to `hosts` under [relay] on all nodes")]
    NotListed(String),
    #[error("a relay runs on this host already")]
    AlreadyRuns,
}
