//! A job's course over time, in constant space.
//!
//! Slots are aligned to the epoch and a power of two seconds wide, and hold sums. Two timelines
//! therefore merge exactly, whatever their widths.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_SLOTS: i64 = 24;
/// Wide enough for any pair of times, so that coarsening ends.
const MAX_DOUBLINGS: u32 = 62;

/// One GPU's state over an interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub util_pct: Option<u64>,
    pub mem_mib: Option<u64>,
    pub power_w: Option<u64>,
}

/// Means for one GPU, a value a step. A null is a step with no reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    /// The first step's start, in epoch seconds. It may lie before the job's.
    pub start: i64,
    pub step_secs: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub util_pct: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mem_mib: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub power_w: Vec<Option<u64>>,
}

impl Series {
    /// The step that holds that epoch second.
    pub fn util_pct_at(&self, time: i64) -> Option<u64> {
        let step =
            u64::try_from(time.checked_sub(self.start)?).ok()?.checked_div(self.step_secs)?;
        *self.util_pct.get(usize::try_from(step).ok()?)?
    }
}

/// For utilisation, memory and power: the sum of value × ms, and the sum of ms.
type Slot = [(u64, u64); 3];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    doublings: u32,
    slots: BTreeMap<i64, Slot>,
}

impl Timeline {
    /// Times are epoch milliseconds.
    pub fn add(&mut self, mut from_ms: i64, to_ms: i64, point: Point) {
        while from_ms < to_ms {
            let index = from_ms.div_euclid(1000) >> self.shift();
            let slot_end_ms = ((index + 1) << self.shift()).saturating_mul(1000);
            let ms = (slot_end_ms.min(to_ms) - from_ms).max(1);
            let weigh = |value: Option<u64>| {
                value.map_or((0, 0), |v| (v.saturating_mul(ms as u64), ms as u64))
            };
            self.add_slot(index, [point.util_pct, point.mem_mib, point.power_w].map(weigh));
            self.fit();
            from_ms += ms;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        while self.shift() < other.shift() {
            self.coarsen();
        }
        for (index, slot) in &other.slots {
            self.add_slot(index >> (self.shift() - other.shift()), *slot);
        }
        self.fit();
    }

    pub fn series(&self) -> Option<Series> {
        let (first, last) = self.span()?;
        let means = |figure: usize| {
            let mean = |index| {
                let (sum, ms) = self.slots.get(&index)?[figure];
                sum.saturating_add(ms / 2).checked_div(ms)
            };
            let steps = (first..=last).take(MAX_SLOTS as usize);
            let values: Vec<_> = steps.map(mean).collect();
            let any_known = values.iter().any(Option::is_some);
            if any_known { values } else { Vec::new() }
        };
        Some(Series {
            start: first << self.shift(),
            step_secs: 1 << self.shift(),
            util_pct: means(0),
            mem_mib: means(1),
            power_w: means(2),
        })
    }

    fn shift(&self) -> u32 {
        self.doublings.min(MAX_DOUBLINGS)
    }

    fn span(&self) -> Option<(i64, i64)> {
        let mut indices = self.slots.keys().copied();
        let first = indices.next()?;
        Some((first, indices.next_back().unwrap_or(first)))
    }

    fn add_slot(&mut self, index: i64, slot: Slot) {
        for (kept, (sum, ms)) in self.slots.entry(index).or_default().iter_mut().zip(slot) {
            *kept = (kept.0.saturating_add(sum), kept.1.saturating_add(ms));
        }
    }

    fn fit(&mut self) {
        let too_long = |(first, last): (i64, i64)| last.saturating_sub(first) >= MAX_SLOTS;
        while self.span().is_some_and(too_long) {
            self.coarsen();
        }
    }

    fn coarsen(&mut self) {
        self.doublings = self.shift() + 1;
        for (index, slot) in std::mem::take(&mut self.slots) {
            self.add_slot(index >> 1, slot);
        }
    }
}
