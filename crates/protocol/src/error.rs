//! Why a message or a stored file can't be read.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Os(#[from] gpuacct_os::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("refused a message: {0}")]
    Message(String),
    #[error("a later gpuacct wrote it, in format {0}; upgrade gpuacct on this node")]
    LaterFormat(u32),
}
