//! GPUs that have failed, as their nodes remember them and tell the relays.

use gpuacct_record::{Fault, Ticket};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedGpu {
    /// This names the node, and the GPU's index if that is known.
    pub fault: Fault,
    pub ticket: Ticket,
    pub uuid: Option<String>,
    pub model: Option<String>,
    /// The jobs that had it when it failed.
    pub jobs: Vec<String>,
}

/// All of one node's failed GPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FailedGpus {
    /// This rises with each change, so that a message that was overtaken can be told.
    pub changed_ms: i64,
    pub gpus: Vec<FailedGpu>,
}
