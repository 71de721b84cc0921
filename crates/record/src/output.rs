//! What a job's own output told. Only numbers and classes are kept, never its text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::is_false;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Output {
    pub progress: Option<Progress>,
    /// A job that completed has none.
    pub cause: Option<Cause>,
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
    /// The number of the last iteration that the output names.
    pub last_iteration: Option<u64>,
    /// How many the output says that there are to be.
    pub planned_iterations: Option<u64>,
    pub iteration_us: Option<IterationTimes>,
    /// When the first progress was written, in epoch seconds.
    pub first: Option<i64>,
    /// When the last was.
    pub last: Option<i64>,
    /// Those two are the log's own times. Otherwise each is the latest that it can have been.
    #[serde(skip_serializing_if = "is_false")]
    pub timed_by_log: bool,
    /// Means of `tokens_per_sec`, `samples_per_sec`, `ns_per_day`, `tflops`, `mfu_pct`,
    /// `forward_ms`, `backward_ms` and `data_ms`, as far as the output has them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub means: BTreeMap<String, f64>,
}

/// The time of one iteration, in microseconds. All but the slowest are good to 1 %.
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

/// The first error near the end of the job's output.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Cause {
    /// Its class, such as `cuda_out_of_memory`.
    pub kind: String,
    /// It is in the job's error file, and not in its output file.
    #[serde(skip_serializing_if = "is_false")]
    pub in_error_file: bool,
    /// Its line number. That is unknown in a file that grew too fast for its lines to be counted.
    pub line: Option<u64>,
}
