//! What gpuacct did about a job whose GPUs stood idle.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::is_false;

/// Times are epoch seconds.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Intervention {
    /// Nothing was done. The other fields say what would have been.
    #[serde(skip_serializing_if = "is_false")]
    pub dry_run: bool,
    /// How many warnings were delivered that all its GPUs were idle or hung.
    pub warnings: u64,
    /// When the last of those was.
    pub warned: Option<i64>,
    /// When that warning said that the job would end. It is absent once that no longer holds.
    pub due: Option<i64>,
    /// No snooze can change that time any more.
    #[serde(skip_serializing_if = "is_false")]
    pub is_final: bool,
    /// When the job got the signal that it had asked for.
    pub signalled: Option<i64>,
    /// When gpuacct cancelled the job.
    pub cancelled: Option<i64>,
    /// For how long no GPU had worked at the last of those times.
    pub idle_secs: Option<u64>,
    /// The GPUs were waiting then, and not idle.
    #[serde(skip_serializing_if = "is_false")]
    pub hung: bool,
    /// The GPUs ran short bursts of kernels in that time.
    #[serde(skip_serializing_if = "is_false")]
    pub blips: bool,
    /// Why the job was last left running.
    pub spared: Option<Spared>,
    /// The job was told that so many of its GPUs were unused while the others worked.
    pub unused_gpus: Option<u64>,
}

impl Intervention {
    /// Shows a snooze that the job's first node has yet to see.
    pub fn put_off(&mut self) {
        if self.due.take().is_some() {
            self.spared = Some(Spared::Snoozed);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Spared {
    Snoozed,
    WarnOnly,
    Hung,
    Fault,
    HostUnmeasured,
    Blocked,
    LightWork,
    Blips,
    Sampled,
    Undelivered,
    /// A reason that a later version gave.
    #[serde(other)]
    Other,
}

impl Spared {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Snoozed => "it was snoozed",
            Self::WarnOnly => "this site only warns such jobs",
            Self::Hung => "this site only warns jobs that hang",
            Self::Fault => "a fault has hit it",
            Self::HostUnmeasured => "gpuacct can't tell whether it is loading data",
            Self::Blocked => "it or its output is held up in the kernel, as by a slow file system",
            Self::LightWork => "it keeps its host busy, and uses its GPUs now and then",
            Self::Blips => "those bursts may be real work",
            Self::Sampled => "a process has a GPU open on which short kernels can't be seen",
            Self::Undelivered => "no warning was sure to be seen",
            Self::Other => "of a reason that only a later gpuacct knows",
        }
    }
}
