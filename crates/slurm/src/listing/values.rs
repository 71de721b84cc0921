//! Reads the ids and durations in a row. Each gives `None` for a text that is no such value.

use gpuacct_record::{JobId, parse_duration};

use crate::tres::count;

/// Reads the first number of an id such as `7`, `7_2`, `7_[3-9]`, `7+1` or `7.batch`.
pub fn leading_id(text: &str) -> Option<JobId> {
    let (number, rest) = text.split_at(text.find(['_', '+', '.']).unwrap_or(text.len()));
    number.parse().ok().map(JobId).filter(|_| !rest.contains([' ', '\n', 'E']))
}

pub fn elapsed(text: &str) -> Option<Option<u64>> {
    if text.eq_ignore_ascii_case("INVALID") { Some(None) } else { parse_duration(text).map(Some) }
}

/// Writes the minutes of TimelimitRaw as Timelimit has them. Both have the same words, such as
/// `UNLIMITED`.
pub fn time_limit(raw: &str) -> String {
    match count(raw).map(|minutes| (minutes / 1440, minutes / 60 % 24, minutes % 60)) {
        Some((0, hours, minutes)) => format!("{hours:02}:{minutes:02}:00"),
        Some((days, hours, minutes)) => format!("{days}-{hours:02}:{minutes:02}:00"),
        None => raw.to_owned(),
    }
}
