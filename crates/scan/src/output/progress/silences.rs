//! Finds the times in which no counter showed progress. Times are epoch seconds.
//!
//! A line stands for the work since the line before, which is taken to have gone at its usual pace.
//! So a log that is sparse or buffered has no silences, and one that stops has.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::writing::{Advance, Writing, Written};

const KEPT: usize = 16;
const SHORTEST_SECS: u64 = 2;
/// A log can give any number, and the checkpoint holds only finite ones.
const LONGEST_SECS: f64 = 1e9;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Silences {
    /// The longest of them. This is empty until there has been progress.
    longest: Vec<[i64; 2]>,
    /// The time by which the latest lines were written, and the seconds of work that they stand for.
    burst: (i64, f64),
    pace_secs: u64,
    /// An earlier release may have read what was written until then, and kept no silences.
    known_from: Option<i64>,
    /// Lines that were not read may have shown progress.
    pub has_gap: bool,
}

impl Silences {
    pub fn begin_look(&mut self, writing: Writing) {
        self.known_from.get_or_insert(writing.after);
    }

    pub fn add(&mut self, Advance { written, usual_secs }: Advance, writing: Writing) {
        let usual_secs = usual_secs.filter(|secs| (0.0..LONGEST_SECS).contains(secs));
        let before = |time: i64, secs: f64| time.saturating_sub(secs.ceil() as i64);
        let (from, to, unwritten_at) = match (written, usual_secs) {
            (Written::At(time), secs) => (before(time, secs.unwrap_or(0.0)), time, time),
            (Written::NoLaterThan(by), Some(secs)) => {
                self.burst = (by, secs + if self.burst.0 == by { self.burst.1 } else { 0.0 });
                (before(by, self.burst.1).min(writing.looked), by, writing.looked)
            }
            (Written::NoLaterThan(by), None) => (writing.after, by, writing.looked),
        };
        let from = from.max(writing.job_start);
        self.pace_secs = unwritten_at.saturating_sub(from).max(0) as u64;
        let from = if std::mem::take(&mut self.has_gap) { from.min(writing.after) } else { from };
        if self.longest.is_empty() {
            self.longest.push([self.known_from.unwrap_or(0).max(writing.job_start), i64::MAX]);
        }
        let rest =
            |&[start, end]: &[i64; 2]| [[start, end.min(from.min(to))], [start.max(to), end]];
        let is_long =
            |&[start, end]: &[i64; 2]| start.saturating_add_unsigned(SHORTEST_SECS) <= end;
        self.longest = self.longest.iter().flat_map(rest).filter(is_long).collect();
        self.longest.sort_by_key(|&[start, end]| (Reverse(end.abs_diff(start)), start));
        self.longest.truncate(KEPT);
    }

    pub fn list(&self) -> Option<Vec<[i64; 2]>> {
        (!self.longest.is_empty()).then(|| self.longest.clone())
    }

    pub fn pace_secs(&self) -> Option<u64> {
        Some(self.pace_secs).filter(|&secs| secs > 0)
    }
}
