//! What can go wrong between a job's prolog and its report.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Os(#[from] gpuacct_os::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Slurm(#[from] gpuacct_slurm::Error),
    #[error(transparent)]
    HostList(#[from] gpuacct_slurm::hostlist::BadList),
    #[error(transparent)]
    Protocol(#[from] gpuacct_protocol::Error),
    #[error(transparent)]
    Delivery(#[from] gpuacct_delivery::Error),
    #[error("{0} has no address but loopback here; give it one in NodeAddr")]
    NoAddress(String),
    /// It says why a report or a warning has no place to go.
    #[error("{0}")]
    Refused(String),
}
