//! What each step of a job did with the GPUs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::{add_known, combine, percent};

/// A job may have thousands of steps. This many of the longest are kept.
pub const STEPS_KEPT: usize = 32;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Step {
    /// When it was first seen running, in epoch seconds. It is left out for the batch step, and for
    /// the only step of a job with one GPU.
    pub start: Option<i64>,
    /// For how long it was seen running, on the node where that was longest.
    pub ms: u64,
    /// That time on each of its nodes, times the job's GPUs there.
    pub gpu_ms: u64,
    /// The busy time of its processes, added up.
    pub busy_ms: Option<u64>,
    /// The part of the busy time that was spent waiting. It is given only where there was any.
    pub waiting_ms: Option<u64>,
    /// The most memory that it had on one GPU.
    pub peak_bytes: Option<u64>,
}

/// Steps by the part of their id after the dot, such as `0` or `batch`.
pub type Steps = BTreeMap<String, Step>;

impl Step {
    /// Gives the share of the job's GPU time in which the step worked while it ran.
    pub fn working_pct(&self) -> Option<u64> {
        let working = self.busy_ms?.saturating_sub(self.waiting_ms.unwrap_or(0));
        Some(percent(working, self.gpu_ms)?.min(100))
    }

    pub(crate) fn merge_all(steps: &mut Steps, more: Steps) {
        for (id, theirs) in more {
            let ours = steps.entry(id).or_insert(Self { busy_ms: Some(0), ..Self::default() });
            *ours = Self {
                start: combine(ours.start, theirs.start, Ord::min),
                ms: ours.ms.max(theirs.ms),
                gpu_ms: ours.gpu_ms.saturating_add(theirs.gpu_ms),
                busy_ms: ours.busy_ms.zip(theirs.busy_ms).map(|(a, b)| a.saturating_add(b)),
                waiting_ms: add_known(ours.waiting_ms, theirs.waiting_ms),
                peak_bytes: ours.peak_bytes.max(theirs.peak_bytes),
            };
        }
        Self::keep_longest(steps, 2 * STEPS_KEPT);
    }

    /// Returns whether any had to go.
    pub(crate) fn keep_longest(steps: &mut Steps, count: usize) -> bool {
        if steps.len() <= count {
            return false;
        }
        let mut all: Vec<_> = std::mem::take(steps).into_iter().collect();
        all.sort_by_key(|(_, step)| Reverse(step.ms));
        steps.extend(all.into_iter().take(count));
        true
    }
}
