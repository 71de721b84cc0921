//! The parts of a stall in which the job's output showed no progress. Only those can be a hang,
//! since very light work looks like waiting. Times are epoch seconds.

use std::cmp::Reverse;

use crate::{Details, Progress, Run, Stall};

const SILENCES_STORED: usize = 8;
/// Progress this near to a stall's start or end may lie outside it, since readings lag.
const LAG_SECS: u64 = 3;
/// A line without a time of its own is dated by its file, to which more may have been written. That
/// is allowed for up to this long, and up to a tenth of the stall.
const LATE_SECS: u64 = 30;
/// The output is read at least this often, so no line is dated later than by this.
const LATEST_SECS: u64 = 120;

impl Run {
    /// Gives the stall whole if the output showed no progress in it.
    pub fn silent_parts(&self, stall: &Stall) -> Vec<Stall> {
        let output = self.record.gpuacct.output.as_ref();
        let Some(progress) = output.and_then(|output| output.progress.as_ref()) else {
            return vec![stall.clone()];
        };
        let late_secs = if progress.timed_by_log { 0 } else { LATE_SECS.min(stall.secs / 10) };
        let is_near = |time: i64, edge: i64| time.abs_diff(edge) <= late_secs.max(LAG_SECS);
        let part = |[from, to]: [i64; 2]| {
            let (from, to) = (from.max(stall.start), to.min(stall.end()));
            let start = if is_near(from, stall.start) { stall.start } else { from };
            let end = if is_near(to, stall.end()) { stall.end() } else { to };
            let part = Stall { start, secs: end.abs_diff(start), ..stall.clone() };
            // What is known of the stall's start doesn't hold for a later part.
            let later = Stall { node: None, gpu: None, before_work: false, ..part.clone() };
            let may_be_from_start = start == stall.start
                || (!progress.timed_by_log && start.abs_diff(stall.start) <= LATEST_SECS);
            (from < to).then_some(if may_be_from_start { part } else { later })
        };
        let silences = progress.silences.clone().unwrap_or_else(|| sure_silences(progress, stall));
        silences.into_iter().filter_map(part).collect()
    }
}

/// An earlier release's record has only the first and the last progress. A stall between the two
/// was silent only if some iteration took about as long.
fn sure_silences(progress: &Progress, stall: &Stall) -> Vec<[i64; 2]> {
    let slowest_secs = progress.iteration_us.map_or(0, |times| times.slowest / 1_000_000);
    let is_silent = |last: i64| {
        progress.first >= Some(stall.end())
            || (last >= stall.end() && slowest_secs >= stall.secs - stall.secs / 10)
    };
    vec![[progress.last.filter(|&last| !is_silent(last)).unwrap_or(i64::MIN), i64::MAX]]
}

impl Details {
    /// Drops the silences that no stall needs, so that a healthy job's record has none.
    pub(crate) fn keep_silences_of_waits(&mut self) {
        let waits = || self.stalls.iter().chain(&self.other_stalls).filter(|stall| stall.waiting);
        let Some(progress) = self.output.as_mut().and_then(|output| output.progress.as_mut())
        else {
            return;
        };
        let (Some(silences), Some(first), Some(last)) = (
            &mut progress.silences,
            waits().map(|stall| stall.start).min(),
            waits()
                .map(|stall| stall.end().saturating_add_unsigned(stall.overhang_secs.unwrap_or(0)))
                .max(),
        ) else {
            return (progress.silences, progress.pace_secs) = (None, None);
        };
        let overlap = |&[from, to]: &[i64; 2]| {
            waits().map(|stall| to.min(stall.end()).saturating_sub(from.max(stall.start))).max()
        };
        silences.retain(|silence| overlap(silence) > Some(0));
        silences.sort_by_key(|silence| Reverse(overlap(silence)));
        silences.truncate(SILENCES_STORED);
        silences.iter_mut().flatten().for_each(|time| *time = (*time).clamp(first, last));
    }
}
