//! What a job's first node, which decides about an idle or hung job, and its other nodes tell each other.

use gpuacct_record::units::combine;
use gpuacct_record::{Intervention, Job, JobId, OpenStall, Quiet};
use gpuacct_stacks::Whereabouts;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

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
    Print { job: Box<Job>, text: String },
    /// Keep this for the record.
    Keep(Intervention),
    /// Look at where the job's processes are.
    Look,
    /// The node that writes the report keeps this for it.
    KeepSighting(Sighting),
}

/// Where a hung job's processes were. It is the user's text, and is for their eyes alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// In epoch seconds.
    pub time: i64,
    pub lines: Vec<String>,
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
    Seen(Whereabouts),
    Done,
    Failed(String),
}

/// All that the policy for idle jobs knows of one node, or of several after a merge.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulse {
    pub gpus: u64,
    /// This is unknown if any GPU is shared or unmeasured, or its figures are stale.
    #[serde(rename = "lull")]
    pub stall: Option<OpenStall>,
    /// How many GPUs have each been idle for the time that was asked about.
    pub unused_gpus: u64,
    pub quiet: Option<Quiet>,
    /// The time since the job's output last showed progress, if it ever did.
    pub progress_ms: Option<u64>,
    /// The time since any count in its output last rose, if one ever did.
    pub count_ms: Option<u64>,
    /// Something other than the job's own program has failed.
    pub has_fault: bool,
    /// A thread is held up in the kernel or the output can't be read, as when a file system hangs.
    pub is_blocked: bool,
    /// Data has moved for most of the stall, as it does for a checkpoint.
    pub has_traffic: bool,
}

impl Pulse {
    pub fn and(self, other: Self) -> Self {
        Self {
            gpus: self.gpus.saturating_add(other.gpus),
            stall: self.stall.zip(other.stall).map(|(a, b)| a.and(b)),
            unused_gpus: self.unused_gpus.saturating_add(other.unused_gpus),
            quiet: self.quiet.zip(other.quiet).map(|(a, b)| a.and(b)),
            progress_ms: combine(self.progress_ms, other.progress_ms, Ord::min),
            count_ms: combine(self.count_ms, other.count_ms, Ord::min),
            has_fault: self.has_fault || other.has_fault,
            is_blocked: self.is_blocked || other.is_blocked,
            has_traffic: self.has_traffic || other.has_traffic,
        }
    }
}
