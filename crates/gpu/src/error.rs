//! What the driver can answer in place of a reading.

use gpuacct_record::Reason;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NoDriver(String),
    #[error("not supported")]
    Unsupported,
    #[error("not permitted")]
    NotPermitted,
    #[error("the GPU is lost")]
    Lost,
    #[error("the GPU needs a reset")]
    ResetRequired,
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// What a record says of GPUs that could not be opened for this cause.
    pub fn reason(&self) -> Reason {
        if matches!(self, Self::NoDriver(_)) { Reason::NoDriver } else { Reason::DriverError }
    }
}
