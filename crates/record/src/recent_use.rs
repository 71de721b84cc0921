//! The GPUs' use in a job's last half hour, so that what came after its end can be left out.
//!
//! A node doesn't know when Slurm ended the job, and processes may outlive that. The slots are a
//! second wide at the end, and wider further back. They are aligned to the epoch and only ever join,
//! so two nodes' slots merge exactly.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const WIDEST_SECS: i64 = 128;
/// A slot lies at least so many of its widths before the last second.
const LEAST_WIDTHS_BACK: i64 = 8;
pub(crate) const REACH_SECS: i64 = 2048;
/// Slots are joined once there are more than this.
const MOST_SLOTS: usize = 128;

/// Four amounts of GPU time, in one unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Use {
    pub measured: u64,
    pub held: u64,
    pub busy: u64,
    pub waiting: u64,
}

/// For each slot's first epoch second, it has the four amounts of a [`Use`] in milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentUse(BTreeMap<i64, [u64; 4]>);

impl RecentUse {
    /// `pct` has each amount as a share of that time. Times are epoch milliseconds.
    pub fn add(&mut self, from_ms: i64, to_ms: i64, pct: Use) {
        for second in from_ms.div_euclid(1000)..=to_ms.div_euclid(1000) {
            let ms = (to_ms.min((second + 1) * 1000) - from_ms.max(second * 1000)).max(0) as u64;
            if ms > 0 {
                self.add_to(
                    second,
                    [pct.measured, pct.held, pct.busy, pct.waiting]
                        .map(|pct| ms.saturating_mul(pct) / 100),
                );
            }
        }
        if self.0.len() > MOST_SLOTS {
            self.compact();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(second, amounts)| self.add_to(second, amounts));
        self.compact();
    }

    pub(crate) fn compact(&mut self) {
        let last = self.last();
        let oldest = start_of(last.saturating_sub(REACH_SECS), WIDEST_SECS);
        for (second, amounts) in std::mem::take(&mut self.0).split_off(&oldest) {
            self.add_to(start_of(second, width(second, last)), amounts);
        }
    }

    /// Gives the GPU-seconds from that epoch second on.
    pub(crate) fn since(&self, from: i64) -> Use {
        let mut compact = self.clone();
        compact.compact();
        let mut ms = [0.0; 4];
        for (&start, amounts) in &compact.0 {
            let width = width(start, self.last());
            let share = start.saturating_add(width).saturating_sub(from).clamp(0, width) as f64
                / width as f64;
            ms.iter_mut().zip(amounts).for_each(|(sum, &more)| *sum += more as f64 * share);
        }
        let [measured, held, busy, waiting] = ms.map(|ms| (ms / 1000.0).round() as u64);
        Use { measured, held, busy, waiting }
    }

    fn last(&self) -> i64 {
        self.0.keys().next_back().copied().unwrap_or(0)
    }

    fn add_to(&mut self, second: i64, amounts: [u64; 4]) {
        let sums = self.0.entry(second).or_default();
        sums.iter_mut().zip(amounts).for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }
}

fn start_of(second: i64, width: i64) -> i64 {
    second - second.rem_euclid(width)
}

/// Gives the width of the slot that holds that second.
fn width(second: i64, last: i64) -> i64 {
    let fits = |&width: &i64| {
        last.saturating_sub(start_of(second, width)) >= width * (LEAST_WIDTHS_BACK + 1)
    };
    (1..=WIDEST_SECS.ilog2()).rev().map(|power| 1 << power).find(fits).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy_until(secs: i64) -> RecentUse {
        let mut recent = RecentUse::default();
        for second in 0..secs {
            recent.add(second * 1000, (second + 1) * 1000, Use { busy: 100, ..Use::default() });
        }
        recent
    }

    #[test]
    fn nodes_that_end_apart_merge_in_any_order_and_in_little_space() {
        let merged = |ends: [i64; 3]| {
            let mut all = RecentUse::default();
            ends.into_iter().for_each(|secs| all.merge(busy_until(secs)));
            all
        };
        let all = merged([9000, 8990, 8700]);
        assert_eq!(all, merged([8700, 9000, 8990]));
        assert!(all.0.len() <= MOST_SLOTS);
        assert_eq!([8995, 8970, 8400].map(|from| all.since(from).busy), [5, 50, 1490]);
    }
}
