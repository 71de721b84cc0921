//! How a job went, beyond its sums: its stalls, its steps, its slowest GPU and its failed ones.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::combine;
use crate::{Beat, RecentUse, Step, Steps, Stretch};

const TICKETS_KEPT: usize = 4;

/// One node's course, or that of several after a merge.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    /// This is unknown unless every GPU could be judged at some time.
    pub stalls: Option<Vec<Stretch>>,
    /// The longest time for which any one GPU was idle.
    pub idlest_gpu: Option<Stretch>,
    /// When a GPU last worked, in epoch milliseconds.
    pub last_work_ms: Option<i64>,
    #[serde(skip_serializing_if = "RecentUse::is_empty")]
    pub recent: RecentUse,
    /// The longest that a node took from its prolog until the job could run there.
    pub prolog_ms: Option<u64>,
    /// When the job's script ended, in epoch milliseconds.
    pub script_end_ms: Option<i64>,
    pub beat: Option<Beat>,
    #[serde(skip_serializing_if = "Steps::is_empty")]
    pub steps: Steps,
    /// The most steps that one node saw.
    pub steps_seen: u64,
    pub slowest: Option<SlowestGpu>,
    /// A node's usage has one for each GPU. Its tally keeps those of the GPUs that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tickets: Vec<Ticket>,
}

/// Of the GPUs that worked, the one with the lowest clock.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SlowestGpu {
    /// Its clock, as a share of its top clock.
    pub clock_pct: u64,
    pub node: String,
    pub gpu: u32,
    pub working_ms: u64,
    pub sm_pct: Option<u64>,
    /// For how long heat or the power brake slowed it.
    pub ailing_ms: Option<u64>,
    /// For how long its power cap did.
    pub capped_ms: Option<u64>,
}

/// What a repair ticket needs to know of a GPU.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Ticket {
    pub node: String,
    pub gpu: u32,
    /// The number of the job's MIG instance on it.
    pub instance: Option<u32>,
    pub serial: Option<String>,
    /// Its address on the PCI bus, such as `0000:cb:00.0`.
    pub pci: Option<String>,
    pub driver: Option<String>,
    pub vbios: Option<String>,
    /// What the driver last said that the GPU needs: `none`, `reset`, `reboot`, `drain_p2p` or
    /// `drain_and_reset`.
    pub recovery: Option<String>,
}

impl Ticket {
    /// A reboot is left out, since the driver asks for it on behalf of all the node's GPUs.
    pub fn asks_for_reset(&self) -> bool {
        matches!(self.recovery.as_deref(), Some("reset" | "drain_and_reset"))
    }

    pub fn asks_for_recovery(&self) -> bool {
        self.recovery.as_deref().is_some_and(|action| action != "none")
    }
}

impl Course {
    pub(crate) fn merge(&mut self, other: Self) {
        let both = self.stalls.take().zip(other.stalls);
        self.stalls = both.map(|(ours, theirs)| Stretch::of_both(&ours, &theirs));
        let idlest = self.idlest_gpu.take().into_iter().chain(other.idlest_gpu);
        self.idlest_gpu = idlest.max_by_key(|idle| (idle.length_ms(), idle.from_ms));
        self.last_work_ms = self.last_work_ms.max(other.last_work_ms);
        self.recent.merge(other.recent);
        self.prolog_ms = self.prolog_ms.max(other.prolog_ms);
        self.script_end_ms = self.script_end_ms.max(other.script_end_ms);
        self.beat = self.beat.max(other.beat);
        Step::merge_all(&mut self.steps, other.steps);
        self.steps_seen = self.steps_seen.max(other.steps_seen);
        self.slowest = combine(self.slowest.take(), other.slowest, Ord::min);
        self.tickets.extend(other.tickets);
        self.tickets.sort();
        self.tickets.truncate(TICKETS_KEPT);
    }
}
