//! What a job's own output told. Only numbers and classes are kept, never its text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::State;
use crate::units::is_false;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Output {
    pub progress: Option<Progress>,
    /// A job that completed has none, and neither has one that Slurm stopped for another reason.
    pub cause: Option<Cause>,
    /// A step failed, and its reason may be in a file of srun's own that was not read.
    #[serde(skip_serializing_if = "is_false")]
    pub reason_elsewhere: bool,
    /// A server said that it takes requests, and nothing counted iterations.
    #[serde(skip_serializing_if = "is_false")]
    pub serves: bool,
    /// The job named a file for its progress, and no figure could be read from it.
    #[serde(skip_serializing_if = "is_false")]
    pub own_file_unread: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Progress {
    /// The pattern that matched, such as `megatron`, `tqdm` or `file`.
    pub source: String,
    /// How many iterations the job did, over all epochs.
    pub iterations: Option<u64>,
    /// There may have been more, and slower ones, as where the log was only sampled.
    #[serde(skip_serializing_if = "is_false")]
    pub at_least: bool,
    /// The number of the last iteration that the output names.
    pub last_iteration: Option<u64>,
    /// How many the output says that there are to be.
    pub planned_iterations: Option<u64>,
    pub iteration_us: Option<IterationTimes>,
    /// Those times are means of several iterations, so single ones varied more.
    #[serde(skip_serializing_if = "is_false")]
    pub averaged: bool,
    /// When the first progress was written, in epoch seconds.
    pub first: Option<i64>,
    /// When the last was.
    pub last: Option<i64>,
    /// Those two are the log's own times. Otherwise each is the latest that it can have been.
    #[serde(skip_serializing_if = "is_false")]
    pub timed_by_log: bool,
    /// The longest times in which no counter of the output showed progress, each from and to an
    /// epoch second. A record has only those that overlap a stall in which GPUs waited.
    pub silences: Option<Vec<[i64; 2]>>,
    /// The latest lines came at once for this much work, as in a log that is buffered or sparse.
    pub pace_secs: Option<u64>,
    /// Means of `tokens_per_sec`, `samples_per_sec`, `ns_per_day`, `tflops`, `mfu_pct`,
    /// `forward_ms`, `backward_ms` and `data_ms`, as far as the output has them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub means: BTreeMap<String, f64>,
}

/// The time of one iteration, in microseconds. They are within 1 % of what the log gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct IterationTimes {
    pub median: u64,
    /// A tenth of the iterations were quicker than this.
    pub p10: u64,
    /// A tenth were slower than this.
    pub p90: u64,
    pub slowest: u64,
}

/// The error that the job ended with.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Cause {
    /// Its class, such as `cuda_out_of_memory`, or else `other_error`.
    pub kind: String,
    /// It is in the job's error file, and not in its output file.
    #[serde(skip_serializing_if = "is_false")]
    pub in_error_file: bool,
    /// Its line number. That is unknown in a file that grew too fast for its lines to be counted.
    pub line: Option<u64>,
    /// It is in the file that the srun on this line of the script writes.
    pub script_line: Option<u32>,
    /// That srun writes a file for each task, and it is in this task's.
    pub task: Option<u32>,
}

impl Cause {
    pub const HOST_MEMORY: &str = "host_out_of_memory";
    pub const TIME_LIMIT: &str = "time_limit";

    /// Whether it can have ended a job in that state. One that completed, or that Slurm stopped for
    /// another reason, has outlived it.
    pub fn fits(&self, state: Option<&State>) -> bool {
        match state {
            Some(State::Failed | State::Requeued | State::Completing) | None => true,
            Some(State::OutOfMemory | State::Cancelled) => self.kind == Self::HOST_MEMORY,
            Some(State::Timeout) => self.kind == Self::TIME_LIMIT,
            Some(_) => false,
        }
    }
}
