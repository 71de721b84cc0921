//! The times of iterations, in constant space.

use std::collections::BTreeMap;

use gpuacct_record::IterationTimes;
use serde::{Deserialize, Serialize};
use serde_with::{As, DisplayFromStr, Same};

/// Iteration times are counted in bins that are each this much wider than the last.
const BIN_RATIO: f64 = 1.02;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Times {
    /// The keys are text in JSON, which serde doesn't turn back inside a flattened field.
    #[serde(with = "As::<BTreeMap<DisplayFromStr, Same>>")]
    bins: BTreeMap<i32, u64>,
    fastest_secs: Option<f64>,
    slowest_secs: f64,
    /// Some of the times are means of several iterations.
    pub averaged: bool,
}

impl Times {
    /// Notes that so many iterations took that long each.
    pub fn add(&mut self, secs: f64, iterations: u64) {
        if (1e-6..1e7).contains(&secs) {
            let bin = self.bins.entry(secs.log(BIN_RATIO).round() as i32).or_default();
            *bin = bin.saturating_add(iterations.clamp(1, 1 << 40));
            self.fastest_secs = Some(self.fastest_secs.map_or(secs, |fastest| fastest.min(secs)));
            self.slowest_secs = self.slowest_secs.max(secs);
            self.averaged |= iterations > 1;
        }
    }

    pub fn quantile_secs(&self, share: f64) -> Option<f64> {
        let all: f64 = self.bins.values().map(|&count| count as f64).sum();
        let mut rank = (all * share).ceil().max(1.0);
        let (&bin, _) = self.bins.iter().find(|(_, count)| {
            rank -= **count as f64;
            rank <= 0.0
        })?;
        // The outermost bins give their exact times, so that a steady job's figure is its log's.
        let exact = [self.fastest_secs, Some(self.slowest_secs)].into_iter().flatten();
        let mut exact = exact.filter(|secs| secs.log(BIN_RATIO).round() as i32 == bin);
        let first = exact.next();
        Some(first.map_or(BIN_RATIO.powi(bin), |one| {
            exact.next().map_or(one, |other| one.midpoint(other))
        }))
    }

    pub fn summary(&self) -> Option<IterationTimes> {
        let us = |secs: f64| (secs * 1e6).round() as u64;
        let at = |share| self.quantile_secs(share).map(us);
        Some(IterationTimes {
            median: at(0.5)?,
            p10: at(0.1)?,
            p90: at(0.9)?,
            slowest: us(self.slowest_secs),
        })
    }
}
