//! What one node measured. An absent figure is unknown.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::{is_false, percent};
use crate::{Fault, Reason, Series, Timeline};

/// All that a node brings to the merge.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeUsage {
    pub node: Node,
    /// From prolog to epilog, in epoch milliseconds. Unknown if the prolog wasn't seen.
    pub span_ms: Option<(i64, i64)>,
    /// Whether the node has any GPU, the job's or not.
    pub has_gpus: Option<bool>,
    pub activity: Option<Activity>,
    pub timeline: Timeline,
    pub faults: Vec<Fault>,
    /// The most that the driver's rounding and sampling may have left out of the busy time.
    pub margin_ms: u64,
}

/// When the job's GPUs were busy, in epoch milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub first_ms: i64,
    pub last_ms: i64,
    pub longest_gap_ms: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Node {
    pub name: String,
    /// How many GPUs the job had here.
    pub gpus: Option<u64>,
    /// The sum over those GPUs.
    pub busy_ms: Option<u64>,
    /// How long a process held at least one of them.
    pub held_ms: Option<u64>,
    /// The sum of their peaks.
    pub peak_bytes: Option<u64>,
    /// The file names of programs that were seen on the GPUs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub programs: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reasons: BTreeSet<Reason>,
    pub host: Option<Host>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub per_gpu: Vec<Gpu>,
}

impl Node {
    /// The mean utilisation of the job's GPUs here while a process held one.
    pub fn usage_pct(&self) -> Option<u64> {
        let gpu_ms = self.held_ms?.saturating_mul(self.gpus?);
        let usage = percent(self.busy_ms?, gpu_ms.max(1))?;
        Some(usage.min(100))
    }
}

/// A whole GPU or a MIG instance.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gpu {
    /// NVML's index; a MIG instance has its parent's. Hooks inside the job's cgroup count from 0.
    pub index: u32,
    /// The number in `/dev/nvidiaN`, where it isn't the index.
    pub minor: Option<u32>,
    pub uuid: String,
    pub model: Option<String>,
    /// Whether a process of the job opened it.
    pub used: Option<bool>,
    pub method: Option<Method>,
    pub busy_ms: Option<u64>,
    pub held_ms: Option<u64>,
    /// The time that `busy_ms` covers, where the readings began late or ended early.
    pub measured_ms: Option<u64>,
    /// Busy time that may be this job's or another's.
    pub unattributed_ms: Option<u64>,
    pub peak_bytes: Option<u64>,
    /// The peak is the largest sample, because the driver kept none.
    #[serde(skip_serializing_if = "is_false")]
    pub peak_sampled: bool,
    pub total_bytes: Option<u64>,
    /// Another job held it too. Energy, throttling, pipes and errors then cover both.
    #[serde(skip_serializing_if = "is_false")]
    pub shared: bool,
    /// For a MIG instance, energy, throttling and errors are those of the whole GPU.
    pub joules: Option<u64>,
    pub throttle_ms: Option<Throttle>,
    pub pipes: Option<Pipes>,
    pub errors: Option<Errors>,
    pub fabric: Option<Fabric>,
    /// Its utilisation, in a job with more than one GPU.
    pub timeline: Option<Series>,
}

impl Gpu {
    /// Of the job's time, or of the part of it that was measured.
    pub fn busy_pct(&self, job_ms: Option<u64>) -> Option<u64> {
        Some(percent(self.busy_ms?, self.measured_ms.or(job_ms)?.max(1))?.min(100))
    }

    /// For how much of the job its longest cause of throttling lasted.
    pub fn throttled_pct(&self, job_ms: Option<u64>) -> Option<u64> {
        let by = self.throttle_ms.as_ref()?;
        Some(percent(by.thermal.max(by.power).max(by.board_limit)?, job_ms?)?.min(100))
    }

    pub fn is_mig(&self) -> bool {
        self.uuid.starts_with("MIG-")
    }
}

/// Where busy time came from.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The driver's record of each process.
    Accounting,
    /// The GPU's utilisation, read about once a second.
    Sampling,
    /// Accounting for a part of the job, then sampling.
    Mixed,
    /// A MIG instance's performance counters.
    Gpm,
    #[serde(other)]
    Other,
}

/// Time at lowered clocks, by cause.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Throttle {
    pub power: Option<u64>,
    pub thermal: Option<u64>,
    pub sync_boost: Option<u64>,
    pub board_limit: Option<u64>,
}

/// Means over the job, and traffic in both directions together.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pipes {
    pub sm_pct: Option<u64>,
    pub occupancy_pct: Option<u64>,
    pub tensor_pct: Option<u64>,
    pub fp64_pct: Option<u64>,
    pub fp32_pct: Option<u64>,
    pub fp16_pct: Option<u64>,
    /// The share of the memory's peak bandwidth.
    pub dram_pct: Option<u64>,
    /// The share of time in which memory was read or written. Given where `dram_pct` is unknown.
    pub mem_busy_pct: Option<u64>,
    pub pcie_mib: Option<u64>,
    pub nvlink_mib: Option<u64>,
}

/// Errors that were new during the job.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Errors {
    pub ecc_corrected: Option<u64>,
    pub ecc_uncorrected: Option<u64>,
    pub remapped_rows: Option<u64>,
    pub pcie_replays: Option<u64>,
    pub nvlink: Option<u64>,
}

/// GPUs reach each other over NVLink when both cluster and clique agree.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fabric {
    pub state: FabricState,
    pub cluster: Option<String>,
    pub clique: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FabricState {
    NotStarted,
    InProgress,
    Completed,
    Failed,
    #[serde(other)]
    Other,
}

/// The job's use of the node itself, from its cgroup.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Host {
    pub cpu_ms: Option<u64>,
    pub cores: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    /// The most that were seen at once.
    pub threads: Option<u64>,
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    /// Only where the job had the node to itself.
    pub net_rx_bytes: Option<u64>,
    pub net_tx_bytes: Option<u64>,
    /// No plugin told of the steps' ends, so what came after the last sample is missing.
    #[serde(skip_serializing_if = "is_false")]
    pub sampled: bool,
}
