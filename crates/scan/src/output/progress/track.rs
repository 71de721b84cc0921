//! Adds up the lines of one counter, such as one trainer's, in constant space.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_record::Progress;
use serde::{Deserialize, Serialize};

use super::times::Times;
use super::trainers::{OF_SITE, OWN_FILE, Told};
use super::writing::{Advance, Written};

/// A rank's lines may come this many iterations after another's.
const LAG: u64 = 50;
const KERAS: &str = "keras";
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
    #[serde(flatten)]
    times: Times,
    /// Each figure's weighted sum, and the sum of its weights.
    sums: BTreeMap<String, (f64, f64)>,
    /// The first line told of an iteration with the number 0.
    counts_from_zero: bool,
    /// The count fell far, so there may have been another run.
    has_fallen: bool,
    /// The parts of the first iteration include warming up, so later ones replace them.
    warming_up: BTreeSet<String>,
    span: Option<(i64, i64)>,
    timed_by_reading: bool,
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
        if self.source == KERAS {
            self.last_iteration = self.last_iteration.map(|_| 0);
        }
    }

    /// `run_secs` is the length of the simulation that the line sums up, if it does.
    pub fn add(&mut self, told: &Told, written: Written, run_secs: Option<f64>) -> Option<Advance> {
        let figure = |name| told.figures.get(name).copied();
        let step =
            figure("iteration").map_or(Some(None), |iteration| self.advance(iteration as u64))?;
        let stamp_ms = told.time.and_then(|time| {
            Some(time.to_zoned(jiff::tz::TimeZone::UTC).ok()?.timestamp().as_millisecond())
        });
        let between = stamp_ms.zip(std::mem::replace(&mut self.last_stamp_ms, stamp_ms)).zip(step);
        let secs = (figure("secs")
            .or(figure("ms").map(|ms| ms / 1e3))
            .or(figure("us").map(|us| us / 1e6)))
        .or(figure("per_sec").map(f64::recip))
        .or(between.map(|((now, before), step)| (now - before) as f64 / 1e3 / step as f64));
        self.counts_from_zero |=
            figure("iteration") == Some(0.0) && step.is_none() && secs.is_some();
        match (secs, self.total) {
            // Until its epoch ends, Keras shows the mean so far.
            (Some(secs), Some(total))
                if self.source == KERAS && self.last_iteration == self.total =>
            {
                self.times.add(secs, total)
            }
            (Some(secs), _) if self.source != KERAS => {
                self.times.add(secs, run_secs.map_or(1, |all| (all / secs) as u64));
            }
            _ => {}
        }
        // A line stands for the iterations since the last, so one for the slow first counts little.
        let weight = run_secs.or(step.map(|step| step as f64)).unwrap_or(1.0).max(1e-6);
        for (&name, value) in told.figures.iter().filter(|(name, _)| !COUNTING.contains(name)) {
            let (sum, count) = self.sums.entry(name.to_owned()).or_default();
            if self.warming_up.remove(name) {
                (*sum, *count) = (0.0, 0.0);
            } else if *count == 0.0 && name.ends_with("_ms") {
                self.warming_up.insert(name.to_owned());
            }
            (*sum, *count) = (*sum + value * weight, *count + weight);
        }
        let (Written::At(time) | Written::NoLaterThan(time)) = written;
        self.timed_by_reading |= matches!(written, Written::NoLaterThan(_));
        self.span = Some((self.span.map_or(time, |(first, _)| first), time));
        let each_secs = self.times.quantile_secs(0.5).or(secs);
        let usual_secs = each_secs.map(|secs| secs * step.unwrap_or(1) as f64);
        self.counts().then_some(Advance { written, usual_secs })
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
            Some(last) => {
                self.has_fallen |= iteration < last / 2 && last - iteration > LAG;
                return None;
            }
        };
        self.first_iteration.get_or_insert(iteration);
        self.last_iteration = Some(iteration);
        self.since_first = self.since_first.saturating_add(step.unwrap_or(0));
        self.first_step = self.first_step.or(step);
        Some(step.filter(|&step| step > 0))
    }

    /// The other trainers count on through their epochs.
    fn has_epochs(&self) -> bool {
        [KERAS, OWN_FILE, OF_SITE].contains(&self.source.as_str())
    }

    /// A job that resumed from a checkpoint did not do the iterations before its first line.
    fn iterations(&self) -> Option<u64> {
        let first = self.first_iteration?;
        let is_resumed = first > self.first_step.unwrap_or(first).saturating_mul(10);
        Some(self.since_first.saturating_add(if is_resumed {
            self.first_step.unwrap_or(0)
        } else {
            first + u64::from(self.counts_from_zero)
        }))
    }

    /// Roughly the seconds of the job that its lines cover.
    pub fn covered_secs(&self) -> u64 {
        (self.iterations().unwrap_or(0) as f64 * self.times.quantile_secs(0.5).unwrap_or(0.0))
            as u64
    }

    pub fn counts(&self) -> bool {
        self.first_iteration.is_some()
    }

    pub fn progress(&self) -> Progress {
        let mean = |(name, &(sum, count)): (&String, &(f64, f64))| {
            (name.clone(), (sum / count * 1e3).round() / 1e3)
        };
        Progress {
            source: self.source.clone(),
            iterations: self.iterations(),
            last_iteration: self.last_iteration,
            planned_iterations: self.total,
            iteration_us: self.times.summary(),
            averaged: self.times.averaged,
            at_least: self.has_fallen,
            first: self.span.map(|(first, _)| first).filter(|_| self.counts()),
            last: self.span.map(|(_, last)| last).filter(|_| self.counts()),
            timed_by_log: self.counts() && !self.timed_by_reading,
            means: self.sums.iter().map(mean).collect(),
            ..Progress::default()
        }
    }
}

fn total_of(told: &Told) -> Option<u64> {
    told.figures.get("total").map(|&total| total as u64)
}
