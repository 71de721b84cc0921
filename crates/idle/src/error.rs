//! Why a round of the policy could not be made.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Os(#[from] gpuacct_os::Error),
    #[error(transparent)]
    Slurm(#[from] gpuacct_slurm::Error),
    #[error(transparent)]
    HostList(#[from] gpuacct_slurm::hostlist::BadList),
    #[error(transparent)]
    Delivery(#[from] gpuacct_delivery::Error),
    #[error("{0} did not answer")]
    NoAnswer(String),
    /// It holds what a watcher said when it could not do as it was told.
    #[error("{0}")]
    NotDone(String),
    #[error("uid {0} has no name on this node")]
    NoUserName(u32),
}
