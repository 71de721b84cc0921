//! Sums of counters that come and go, wrap, or start again.

use std::collections::BTreeMap;

use gpuacct_record::units::add_known;
use serde::{Deserialize, Serialize};

/// Says by how much a counter rose. One that fell was cleared, and has counted from 0 since.
pub fn rise(before: u64, now: u64) -> u64 {
    now.checked_sub(before).unwrap_or(now)
}

/// By how much one of the node's own counters has risen since its first reading.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Rise(Option<u64>, Option<u64>);

impl Rise {
    /// A failed read changes nothing.
    pub fn update(&mut self, reading: Option<u64>) {
        let (Self(last, total), Some(now)) = (self, reading) else { return };
        *total = add_known(*total, last.replace(now).map(|before| rise(before, now)));
    }

    /// Whether that reading is under the last one.
    pub fn would_fall(&self, reading: u64) -> bool {
        self.0.is_some_and(|last| reading < last)
    }

    pub fn has_baseline(&self) -> bool {
        self.0.is_some()
    }

    /// This is unknown until the second reading.
    pub fn total(&self) -> Option<u64> {
        self.1
    }
}

/// A figure that the job's cgroup has on some nodes. On the others the node's own counter stands
/// in, for a job that is alone there.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OwnOrNodes {
    pub own: Counters,
    pub nodes: Rise,
}

impl OwnOrNodes {
    pub fn total(&self, was_alone: bool) -> Option<u64> {
        self.own.total().or(self.nodes.total().filter(|_| was_alone))
    }
}

/// Counters that start at 0 and end with their owner, as those of a job's steps do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counters {
    gone: Option<u64>,
    current: BTreeMap<u64, u64>,
}

impl Counters {
    /// Each reading is a counter's id and its value. A counter that is not among them has ended.
    pub fn update(&mut self, readings: impl IntoIterator<Item = (u64, u64)>) {
        let mut earlier = std::mem::replace(&mut self.current, readings.into_iter().collect());
        for (key, value) in &mut self.current {
            *value = earlier.remove(key).unwrap_or_default().max(*value);
        }
        self.gone = earlier.into_values().map(Some).fold(self.gone, add_known);
    }

    pub fn total(&self) -> Option<u64> {
        self.current.values().copied().map(Some).fold(self.gone, add_known)
    }
}
