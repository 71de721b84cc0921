//! Times in which none of a job's GPUs worked.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::{combine, is_false, round_secs};

/// A shorter pause is within the lag of the driver's samples.
pub const SHORTEST_STALL_MS: u64 = 2000;
const MAX_MERGED: usize = 64;
const STORED: usize = 5;
/// A stall is stored if it took this long, or a twentieth of the job.
const NOTABLE_SECS: u64 = 30;
/// Readings and the driver's samples each lag by a second, so a smaller lead means nothing.
const LEAST_LEAD_MS: u64 = 3000;

/// A time in which no GPU of the job worked, on any node.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Stall {
    /// When it began, in epoch seconds.
    pub start: i64,
    pub secs: u64,
    /// At least one GPU was busy waiting for most of it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub waiting: bool,
    /// The job moved data through files or the network meanwhile, as it does for a checkpoint.
    #[serde(default, skip_serializing_if = "is_false")]
    pub traffic: bool,
    /// Short bursts of kernels ran during it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub blips: bool,
    /// No GPU had worked before it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub before_work: bool,
    /// This and the next name the GPU that stopped first, if one clearly did. One that fell idle
    /// comes before any that went on to wait.
    pub node: Option<String>,
    pub gpu: Option<u32>,
}

/// A stall of some of the job's nodes. Times are epoch milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standstill {
    pub from_ms: i64,
    pub to_ms: i64,
    pub waiting: bool,
    pub traffic: bool,
    #[serde(default)]
    pub blips: bool,
    pub first: Option<Stopped>,
}

/// A GPU that worked before a stall. The likeliest to have caused it sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stopped {
    pub went_on_to_wait: bool,
    pub at_ms: i64,
    pub node: String,
    pub gpu: u32,
    /// Another GPU stopped in the same way at about the same time.
    pub tied: bool,
}

impl Stopped {
    pub fn first_of(self, other: Self) -> Self {
        let is_tie = self.went_on_to_wait == other.went_on_to_wait
            && self.at_ms.abs_diff(other.at_ms) < LEAST_LEAD_MS;
        let first = self.min(other);
        Self { tied: first.tied || is_tie, ..first }
    }
}

/// Pauses in which no GPU of a node worked, where they came in a regular beat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Beat {
    /// Their lengths, added up.
    pub paused_secs: u64,
    pub pauses: u64,
    /// The mean time from the start of one to that of the next.
    pub every_secs: u64,
}

impl Standstill {
    pub fn length_ms(&self) -> u64 {
        self.to_ms.saturating_sub(self.from_ms).max(0) as u64
    }

    fn clearly_first(&self) -> Option<&Stopped> {
        self.first.as_ref().filter(|first| !first.tied)
    }

    /// Gives the times in which both parts of a job stood still.
    pub(crate) fn of_both(ours: &[Self], theirs: &[Self]) -> Vec<Self> {
        let both = |a: &Self, b: &Self| Self {
            from_ms: a.from_ms.max(b.from_ms),
            to_ms: a.to_ms.min(b.to_ms),
            waiting: a.waiting || b.waiting,
            traffic: a.traffic || b.traffic,
            blips: a.blips || b.blips,
            first: combine(a.first.clone(), b.first.clone(), Stopped::first_of),
        };
        let pairs = ours.iter().flat_map(|a| theirs.iter().map(move |b| both(a, b)));
        let mut shared: Vec<_> =
            pairs.filter(|stall| stall.length_ms() >= SHORTEST_STALL_MS).collect();
        Self::keep_longest(&mut shared, MAX_MERGED);
        shared
    }

    /// Leaves the longest first.
    pub fn keep_longest(stalls: &mut Vec<Self>, count: usize) {
        stalls.sort_by_key(|stall| (std::cmp::Reverse(stall.length_ms()), stall.from_ms));
        stalls.truncate(count);
    }

    /// Picks those to store. The time before any GPU was busy is the job's start, and no stall.
    pub(crate) fn notable(stalls: &[Self], job_ms: u64) -> Vec<Stall> {
        let stalls = stalls.iter().filter(|stall| stall.waiting || stall.first.is_some());
        stalls.filter(|stall| stall.is_long(job_ms)).take(STORED).map(Self::stored).collect()
    }

    /// Picks the longest that had blips.
    pub(crate) fn with_blips(lulls: &[Self], job_ms: u64) -> Option<Stall> {
        let lull = lulls.iter().find(|lull| lull.blips && lull.is_long(job_ms))?;
        Some(Stall { before_work: false, ..lull.stored() })
    }

    fn is_long(&self, job_ms: u64) -> bool {
        self.length_ms() >= (NOTABLE_SECS * 1000).min(job_ms / 20)
    }

    fn stored(&self) -> Stall {
        Stall {
            start: self.from_ms.div_euclid(1000),
            secs: round_secs(self.length_ms()),
            waiting: self.waiting,
            traffic: self.traffic,
            blips: self.blips,
            before_work: self.first.is_none(),
            node: self.clearly_first().map(|first| first.node.clone()),
            gpu: self.clearly_first().map(|first| first.gpu),
        }
    }
}
