//! How a running job stands at one moment. None of this goes into its record.
//!
//! Times are lengths that end at that moment, so no two nodes' clocks are ever compared. Nodes of
//! different versions exchange these: add fields with defaults, and never change one's meaning.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::is_false;

/// A stall that is going on: a time in which GPUs have done no work, apart from blips.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenStall {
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

impl OpenStall {
    /// GPUs that have ceased to wait for this long are idle, however long they waited before.
    const IDLE_AGAIN_MS: u64 = 30_000;

    /// Gives the stall of two parts of a job together.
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

    /// Gives a stall of that length in which nothing at all has run.
    pub fn of_length(ms: u64) -> Self {
        let (no_kernel_ms, none_hidden_ms) = (Some(ms), Some(ms));
        Self { stopped_ms: ms, idle_ms: ms, no_kernel_ms, none_hidden_ms, ..Self::default() }
    }

    /// Says for how long it is certain that no kernel has run.
    pub fn surely_idle_ms(&self) -> u64 {
        self.no_kernel_ms.unwrap_or(u64::MAX).min(self.none_hidden_ms.unwrap_or(0))
    }

    /// Whether the GPUs have waited for most of the time, and still do.
    pub fn is_waiting(&self) -> bool {
        self.waiting_pct >= 50 && self.idle_ms < Self::IDLE_AGAIN_MS.min(self.stopped_ms / 2)
    }
}

/// For how long a job has used next to no CPU, and has moved next to no data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quiet {
    pub cpu_ms: u64,
    pub io_ms: u64,
}

impl Quiet {
    pub fn and(self, other: Self) -> Self {
        Self { cpu_ms: self.cpu_ms.min(other.cpu_ms), io_ms: self.io_ms.min(other.io_ms) }
    }
}

/// One GPU or MIG instance of a running job.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuNow {
    pub index: u32,
    pub uuid: String,
    #[serde(rename = "lull")]
    pub stall: Option<OpenStall>,
    /// Its working time in the last ten minutes, and how much of those was measured.
    pub recent_ms: Option<(u64, u64)>,
    /// The same two times since the job began.
    pub so_far_ms: Option<(u64, u64)>,
    pub used_bytes: Option<u64>,
    pub total_bytes: Option<u64>,
    pub power_mw: Option<u64>,
}
