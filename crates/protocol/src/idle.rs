//! What a job's first node, which decides about an idle job, and its other nodes tell each other.

use gpuacct_record::{Intervention, Job, JobId, Pulse};
use serde::{Deserialize, Serialize};

use crate::running::Slot;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// Only a watcher of that attempt heeds it.
    Order {
        attempt: Slot,
        caller: Caller,
        order: Order,
    },
    Answer(Answer),
}

/// Where the answer goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub node: String,
    pub job: JobId,
    /// Each call has its own number, so that a late answer can't pass for a fresh one.
    pub call: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Take fresh readings, and send the pulse. GPUs that have been idle for that long are unused.
    Pulse { unused_after_ms: u64 },
    /// The batch host adds this text to the job's output.
    Print { job: Job, text: String },
    /// Keep this for the record.
    Keep(Intervention),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub call: u64,
    pub job: JobId,
    pub node: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pulse(Pulse),
    Done,
    Failed(String),
}
