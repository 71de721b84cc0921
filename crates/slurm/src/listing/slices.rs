//! Asks sacct for a long period piece by piece. slurmdbd refuses an answer of over about 3 GiB, and
//! `MaxQueryTimeRange` refuses a long period.

use std::process::Command;
use std::time::Duration;

use gpuacct_record::Job;
use jiff::Zoned;

use super::from_sacct::list;
use super::listed::Sink;
use super::query::{Query, at_epoch};
use crate::{Complaint, Error};

/// The usual week fits in, and so takes one question.
const FIRST_SECS: i64 = 8 * 86_400;
/// Slices grow while they are empty, and the next one may be full.
const LONGEST_SECS: i64 = 92 * 86_400;
const SHORTEST_SECS: i64 = 60;
const ROWS_IN_A_SLICE: i64 = 100_000;
const MOST_GROWTH: i64 = 4;

/// Works like [`list`], and passes each row on once.
pub fn list_in_slices(
    sacct: impl Fn() -> Command,
    query: &Query,
    now: &Zoned,
    patience: Option<Duration>,
    each: Sink,
) -> Result<(), Error> {
    let start = query.start.clone().unwrap_or_else(|| query.week_before_the_end());
    let dated = Query { start: Some(start), ..query.clone() };
    let can_be_sliced = query.jobs.is_empty() && query.has_only_endings();
    let Some(period) = dated.period(now).ok().filter(|_| can_be_sliced) else {
        return list(sacct(), query, patience, each);
    };
    let last = period.end.min(now.timestamp().as_second());
    let (mut from, mut secs, mut most_secs) = (period.start, FIRST_SECS, LONGEST_SECS);
    loop {
        let to = Some(from.saturating_add(secs)).filter(|&to| to < last);
        let is_first = from == period.start;
        let slice = Query {
            start: if is_first { dated.start.clone() } else { Some(at_epoch(from)) },
            end: to.map(at_epoch).or(query.end.clone()),
            ..query.clone()
        };
        let mut rows = 0;
        let listed = list(sacct(), &slice, patience, &mut |row| {
            rows += 1;
            if is_first || !was_listed_before(&row, from, query) {
                each(row);
            }
        });
        let asked_secs = to.unwrap_or(period.end.min(last + SHORTEST_SECS)).saturating_sub(from);
        match (listed, to) {
            (Err(error), _) => {
                let is_too_much = error.complaint() == Some(Complaint::TooMuch);
                if !is_too_much || rows > 0 || asked_secs <= 2 * SHORTEST_SECS {
                    return Err(error);
                }
                (secs, most_secs) = (asked_secs / 2, asked_secs / 2);
            }
            (Ok(()), None) => return Ok(()),
            (Ok(()), Some(to)) => {
                let fitting = secs.saturating_mul(ROWS_IN_A_SLICE) / rows.max(1);
                secs =
                    fitting.min(secs.saturating_mul(MOST_GROWTH)).clamp(SHORTEST_SECS, most_secs);
                from = to;
            }
        }
    }
}

/// sacct lists a job in every slice from when it became eligible until its end. With states, it
/// lists those that ended in the slice, both of whose ends count.
fn was_listed_before(row: &Job, start: i64, query: &Query) -> bool {
    if query.states.is_empty() {
        row.eligible.is_some_and(|eligible| eligible < start)
    } else {
        row.end.is_some_and(|end| end <= start)
    }
}
