//! How a running job stands at one moment. None of this goes into its record.
//!
//! Times are lengths that end at that moment, so no two nodes' clocks are ever compared. Nodes of
//! different versions exchange these: add fields with defaults, and never change one's meaning.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::{combine, is_false};

/// A time in which GPUs have done no work, apart from blips.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lull {
    /// For how long none has worked.
    pub stopped_ms: u64,
    /// For how long none has even waited.
    pub idle_ms: u64,
    /// The share of `stopped_ms` in which some GPU waited.
    pub waiting_pct: u64,
    /// The share of `stopped_ms` that blips took, rounded up. Those of several nodes add up.
    pub blip_permille: u64,
    /// A GPU is busy now. It is too soon to tell whether that is a blip or work.
    #[serde(skip_serializing_if = "is_false")]
    pub is_in_blip: bool,
    /// For how long there has been no sign of any kernel. A node of an earlier version can't tell.
    pub no_kernel_ms: Option<u64>,
    /// For how long no process has had a GPU open that is only sampled.
    pub none_hidden_ms: Option<u64>,
}

impl Lull {
    /// GPUs that have ceased to wait for this long are idle, however long they waited before.
    const IDLE_AGAIN_MS: u64 = 30_000;

    /// Gives the lull of two parts of a job together.
    pub fn and(self, other: Self) -> Self {
        Self {
            stopped_ms: self.stopped_ms.min(other.stopped_ms),
            idle_ms: self.idle_ms.min(other.idle_ms),
            waiting_pct: self.waiting_pct.max(other.waiting_pct),
            blip_permille: self.blip_permille.saturating_add(other.blip_permille),
            is_in_blip: self.is_in_blip || other.is_in_blip,
            no_kernel_ms: self.no_kernel_ms.min(other.no_kernel_ms),
            none_hidden_ms: self.none_hidden_ms.min(other.none_hidden_ms),
        }
    }

    /// Gives a lull of that length in which nothing at all has run.
    pub fn of_length(ms: u64) -> Self {
        let (no_kernel_ms, none_hidden_ms) = (Some(ms), Some(ms));
        Self { stopped_ms: ms, idle_ms: ms, no_kernel_ms, none_hidden_ms, ..Self::default() }
    }

    /// Whether the GPUs have waited for most of the time, and still do.
    pub fn is_hang(&self) -> bool {
        self.waiting_pct >= 50 && self.idle_ms < Self::IDLE_AGAIN_MS.min(self.stopped_ms / 2)
    }
}

/// For how long a job has used next to no CPU, and has moved next to no data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quiet {
    pub cpu_ms: u64,
    pub io_ms: u64,
}

/// All that the policy for idle jobs knows of one node, or of several after a merge.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulse {
    pub gpus: u64,
    /// This is unknown if any GPU is shared or unmeasured, or its figures are stale.
    pub lull: Option<Lull>,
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
}

impl Pulse {
    pub fn and(self, other: Self) -> Self {
        let both_quiet = |(a, b): (Quiet, Quiet)| Quiet {
            cpu_ms: a.cpu_ms.min(b.cpu_ms),
            io_ms: a.io_ms.min(b.io_ms),
        };
        Self {
            gpus: self.gpus.saturating_add(other.gpus),
            lull: self.lull.zip(other.lull).map(|(a, b)| a.and(b)),
            unused_gpus: self.unused_gpus.saturating_add(other.unused_gpus),
            quiet: self.quiet.zip(other.quiet).map(both_quiet),
            progress_ms: combine(self.progress_ms, other.progress_ms, Ord::min),
            count_ms: combine(self.count_ms, other.count_ms, Ord::min),
            has_fault: self.has_fault || other.has_fault,
            is_blocked: self.is_blocked || other.is_blocked,
        }
    }
}

/// One GPU or MIG instance of a running job.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuNow {
    pub index: u32,
    pub uuid: String,
    pub lull: Option<Lull>,
    /// Its working time in the last ten minutes, and how much of those was measured.
    pub recent_ms: Option<(u64, u64)>,
    /// The same two times since the job began.
    pub so_far_ms: Option<(u64, u64)>,
    pub used_bytes: Option<u64>,
    pub total_bytes: Option<u64>,
    pub power_mw: Option<u64>,
}
