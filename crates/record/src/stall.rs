//! Times in which none of a job's GPUs worked.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Quiet;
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The node of the GPU that stopped first, if one clearly did. One that fell idle comes before
    /// any that went on to wait.
    pub node: Option<String>,
    /// That GPU's index.
    pub gpu: Option<u32>,
    /// For this long after its end, nobody could yet tell that it had ended.
    pub overhang_secs: Option<u64>,
    /// The longest time in it in which surely no kernel ran, at most.
    pub no_kernel_secs: Option<u64>,
    /// The longest time in it in which the job did not seem to load data, at most.
    pub quiet_secs: Option<u64>,
}

/// A stall of some of the job's nodes. Times are epoch milliseconds.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub from_ms: i64,
    pub to_ms: i64,
    pub waiting: bool,
    pub traffic: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub blips: bool,
    pub first: Option<Stopped>,
    /// A GPU waited in it, if only for a while.
    #[serde(default, skip_serializing_if = "is_false")]
    pub some_waiting: bool,
    /// For this long after its end, a burst of work or a turn to waiting might still have passed.
    pub overhang_ms: Option<u64>,
    /// The longest time in it in which surely no kernel ran.
    pub no_kernel_ms: Option<u64>,
    /// The longest times in it in which the host was quiet. Here `cpu_ms` had no traffic either.
    pub quiet: Option<Quiet>,
}

impl Stall {
    pub fn end(&self) -> i64 {
        self.start.saturating_add_unsigned(self.secs)
    }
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

impl Stretch {
    pub fn length_ms(&self) -> u64 {
        self.to_ms.saturating_sub(self.from_ms).max(0) as u64
    }

    pub fn seen_until_ms(&self) -> i64 {
        self.to_ms.saturating_add_unsigned(self.overhang_ms.unwrap_or(0))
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
            some_waiting: a.some_waiting || b.some_waiting,
            overhang_ms: Some(
                a.seen_until_ms().min(b.seen_until_ms()).abs_diff(a.to_ms.min(b.to_ms)),
            )
            .filter(|&ms| ms > 0),
            // The nodes' longest times may not overlap, so these are upper bounds.
            no_kernel_ms: a.no_kernel_ms.min(b.no_kernel_ms),
            quiet: a.quiet.zip(b.quiet).map(|(a, b)| a.and(b)),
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

    /// This stands for a node without GPUs, which doesn't end the others' stall.
    pub(crate) fn endless() -> Self {
        let quiet = Some(Quiet { cpu_ms: u64::MAX, io_ms: u64::MAX });
        Self { to_ms: i64::MAX, no_kernel_ms: Some(u64::MAX), quiet, ..Self::default() }
    }

    /// Picks the stalls that are worth telling of, and the others that a policy would go by.
    pub(crate) fn to_store(stalls: &[Self], job_ms: u64) -> [Vec<Stall>; 2] {
        // The time before any GPU was busy is the job's start, which has a figure of its own.
        let is_start = |stall: &&Self| !stall.waiting && stall.first.is_none();
        let is_long = |stall: &&Self| stall.length_ms() >= (NOTABLE_SECS * 1000).min(job_ms / 20);
        let notable = stalls.iter().filter(|stall| !is_start(stall)).filter(is_long).take(STORED);
        let notable: Vec<_> = notable.map(Self::stored).collect();
        let all: Vec<_> = stalls.iter().map(Self::stored).collect();
        // A policy asks for a stall's length or its quiet time, with or without blips.
        let lengths = |stall: &Stall| {
            let seen = |secs: u64| Some(secs.saturating_add(stall.overhang_secs.unwrap_or(0)));
            let (whole, quiet) = (seen(stall.secs), seen(stall.quiet_secs.unwrap_or(stall.secs)));
            let sure = stall.no_kernel_secs.filter(|_| !stall.waiting);
            [whole, quiet, sure, sure.min(quiet)]
        };
        let most = |waiting: bool, nth: usize| {
            let of_kind = all.iter().rev().filter(|stall| stall.waiting == waiting);
            of_kind.max_by_key(|stall| (lengths(stall)[nth], stall.secs)).cloned()
        };
        let longest = (0..4).flat_map(|nth| [most(false, nth), most(true, nth)]);
        let mut others = Vec::new();
        for stall in longest.chain([stalls.iter().find(is_start).map(Self::stored)]).flatten() {
            if !notable.contains(&stall) && !others.contains(&stall) {
                others.push(stall);
            }
        }
        [notable, others]
    }

    pub(crate) fn stored(&self) -> Stall {
        let secs = |ms: u64| round_secs(ms.min(self.length_ms()));
        // A process that waits for its peers keeps a core busy.
        let quiet_ms = |quiet: Quiet| {
            if self.waiting || self.some_waiting { quiet.io_ms } else { quiet.cpu_ms }
        };
        Stall {
            start: self.from_ms.div_euclid(1000),
            secs: round_secs(self.length_ms()),
            waiting: self.waiting,
            traffic: self.traffic,
            blips: self.blips,
            before_work: self.first.is_none(),
            node: self.clearly_first().map(|first| first.node.clone()),
            gpu: self.clearly_first().map(|first| first.gpu),
            overhang_secs: self.overhang_ms.map(|ms| ms.div_ceil(1000)),
            no_kernel_secs: self.no_kernel_ms.map(secs),
            quiet_secs: self.quiet.map(quiet_ms).map(secs),
        }
    }
}
