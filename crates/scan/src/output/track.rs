//! Adds up the lines of one counter, such as one progress bar, in constant space.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_record::{IterationTimes, Progress};
use serde::{Deserialize, Serialize};

use super::lines::{OF_SITE, OWN_FILE, Told};

/// Iteration times are counted in bins that are each this much wider than the last.
const BIN_RATIO: f64 = 1.02;
/// These say where the job is and how long an iteration took. The other figures get means.
const COUNTING: [&str; 6] = ["iteration", "total", "secs", "ms", "us", "per_sec"];

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Track {
    pub source: String,
    pub total: Option<u64>,
    first_iteration: Option<u64>,
    last_iteration: Option<u64>,
    /// The iterations since the first line, and those between the first two lines.
    since_first: u64,
    first_step: Option<u64>,
    /// The last line's own time in milliseconds, in whichever zone the log has it.
    last_stamp_ms: Option<i64>,
    bins: BTreeMap<i32, u64>,
    slowest_secs: f64,
    /// Each figure's sum, and how many values are in it.
    sums: BTreeMap<String, (f64, u64)>,
    /// The parts of the first iteration include warming up, so later ones replace them.
    warming_up: BTreeSet<String>,
    span: Option<(i64, i64)>,
    timed_by_reading: bool,
}

/// When a line was written, in epoch seconds.
#[derive(Clone, Copy)]
pub enum Written {
    At(i64),
    NoLaterThan(i64),
}

impl Track {
    pub fn new(told: &Told) -> Self {
        Self { source: told.source.to_owned(), total: total_of(told), ..Self::default() }
    }

    pub fn follows(&self, told: &Told) -> bool {
        self.source == told.source && self.total == total_of(told)
    }

    /// Keras ends each epoch with the same count, so it is told of a new one.
    pub fn begin_epoch(&mut self) {
        self.last_iteration = self.last_iteration.map(|_| 0);
    }

    pub fn add(&mut self, told: &Told, written: Written) {
        let figure = |name| told.figures.get(name).copied();
        let Some(step) =
            figure("iteration").map_or(Some(None), |iteration| self.advance(iteration as u64))
        else {
            return;
        };
        let stamp_ms = told.time.and_then(|time| {
            Some(time.to_zoned(jiff::tz::TimeZone::UTC).ok()?.timestamp().as_millisecond())
        });
        let between = stamp_ms.zip(std::mem::replace(&mut self.last_stamp_ms, stamp_ms)).zip(step);
        let secs = (figure("secs")
            .or(figure("ms").map(|ms| ms / 1e3))
            .or(figure("us").map(|us| us / 1e6)))
        .or(figure("per_sec").map(f64::recip))
        .or(between.map(|((now, before), step)| (now - before) as f64 / 1e3 / step as f64));
        if let Some(secs) = secs.filter(|secs| (1e-6..1e7).contains(secs)) {
            *self.bins.entry(secs.log(BIN_RATIO).round() as i32).or_default() += 1;
            self.slowest_secs = self.slowest_secs.max(secs);
        }
        for (&name, value) in told.figures.iter().filter(|(name, _)| !COUNTING.contains(name)) {
            let (sum, count) = self.sums.entry(name.to_owned()).or_default();
            if self.warming_up.remove(name) {
                (*sum, *count) = (0.0, 0);
            } else if *count == 0 && name.ends_with("_ms") {
                self.warming_up.insert(name.to_owned());
            }
            (*sum, *count) = (*sum + value, *count + 1);
        }
        let (Written::At(time) | Written::NoLaterThan(time)) = written;
        self.timed_by_reading |= matches!(written, Written::NoLaterThan(_));
        self.span = Some((self.span.map_or(time, |(first, _)| first), time));
    }

    /// Gives `None` for a line that repeats another rank's, and else the iterations since the last.
    fn advance(&mut self, iteration: u64) -> Option<Option<u64>> {
        let step = match self.last_iteration {
            None => None,
            Some(last) if iteration > last => Some(iteration - last),
            // A count that falls this far has begun a new epoch. Ranks lag by less.
            Some(last) if iteration < last / 2 && self.has_epochs() => {
                Some(self.total.unwrap_or(last).saturating_sub(last) + iteration)
            }
            Some(_) => return None,
        };
        self.first_iteration.get_or_insert(iteration);
        self.last_iteration = Some(iteration);
        self.since_first = self.since_first.saturating_add(step.unwrap_or(0));
        self.first_step = self.first_step.or(step);
        Some(step.filter(|&step| step > 0))
    }

    /// The known trainers that give no total count on through their epochs.
    fn has_epochs(&self) -> bool {
        self.total.is_some() || [OWN_FILE, OF_SITE].contains(&self.source.as_str())
    }

    /// A job that resumed from a checkpoint did not do the iterations before its first line.
    fn iterations(&self) -> Option<u64> {
        let first = self.first_iteration?;
        let is_resumed = first > self.first_step.unwrap_or(first).saturating_mul(10);
        Some(self.since_first.saturating_add(if is_resumed {
            self.first_step.unwrap_or(0)
        } else {
            first
        }))
    }

    fn quantile_secs(&self, share: f64) -> Option<f64> {
        let mut rank = (self.bins.values().sum::<u64>() as f64 * share).ceil().max(1.0);
        let (&bin, _) = self.bins.iter().find(|(_, count)| {
            rank -= **count as f64;
            rank <= 0.0
        })?;
        Some(BIN_RATIO.powi(bin).min(self.slowest_secs))
    }

    /// Roughly the seconds of the job that its lines cover.
    pub fn covered_secs(&self) -> u64 {
        (self.iterations().unwrap_or(0) as f64 * self.quantile_secs(0.5).unwrap_or(0.0)) as u64
    }

    pub fn counts(&self) -> bool {
        self.first_iteration.is_some()
    }

    pub fn progress(&self) -> Progress {
        let us = |secs: f64| (secs * 1e6).round() as u64;
        let at = |share| self.quantile_secs(share).map(us);
        let times = || {
            Some(IterationTimes {
                median: at(0.5)?,
                p10: at(0.1)?,
                p90: at(0.9)?,
                slowest: us(self.slowest_secs),
            })
        };
        let mean = |(name, &(sum, count)): (&String, &(f64, u64))| {
            (name.clone(), (sum / count.max(1) as f64 * 1e3).round() / 1e3)
        };
        Progress {
            source: self.source.clone(),
            iterations: self.iterations(),
            last_iteration: self.last_iteration,
            planned_iterations: self.total,
            iteration_us: times(),
            first: self.span.map(|(first, _)| first).filter(|_| self.counts()),
            last: self.span.map(|(_, last)| last).filter(|_| self.counts()),
            timed_by_log: self.counts() && !self.timed_by_reading,
            means: self.sums.iter().map(mean).collect(),
        }
    }
}

fn total_of(told: &Told) -> Option<u64> {
    told.figures.get("total").map(|&total| total as u64)
}
