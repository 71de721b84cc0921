//! Times as sacct prints them, and as it takes them.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

/// A smaller number is a spreadsheet's count of days.
const EARLIEST_EPOCH_SECS: i64 = 100_000_000;
/// Spreadsheets write times in these forms. Forms that leave day and month in doubt are not
/// accepted.
const OTHER_FORMS: [&str; 4] =
    ["%Y/%m/%d %H:%M:%S", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M:%S", "%d.%m.%Y %H:%M"];

/// Reads a time in a row. It gives `Some(None)` where Slurm has no such time.
pub fn in_row(text: &str, zone: &TimeZone) -> Option<Option<i64>> {
    if let Ok(secs @ (0 | EARLIEST_EPOCH_SECS..)) = text.parse::<i64>() {
        return Some(Some(secs).filter(|&secs| secs > 0));
    }
    if ["Unknown", "None"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(None);
    }
    if text.len() > "2026-03-14T09:30:00".len()
        && let Ok(time) = text.parse::<Timestamp>()
    {
        return Some(Some(time.as_second()));
    }
    let other = || OTHER_FORMS.iter().find_map(|form| DateTime::strptime(form, text).ok());
    let time = text.parse().ok().filter(|_| text.contains(':')).or_else(other)?;
    Some(Some(zone.to_timestamp(time).ok()?.as_second()))
}

/// Turns the value of `-S` or `-E` into epoch seconds.
pub fn in_option(text: &str, now: &Zoned) -> Option<i64> {
    let text = text.to_lowercase();
    if let Some(offset) = text.strip_prefix("now") {
        return now.timestamp().as_second().checked_add(offset_secs(offset)?);
    }
    if let Some(secs) = text.strip_prefix("uts") {
        return secs.parse().ok();
    }
    let today = now.date();
    let time: DateTime = match text.as_str() {
        "today" | "midnight" => today.into(),
        "tomorrow" => today.tomorrow().ok()?.into(),
        "noon" => today.at(12, 0, 0, 0),
        "elevenses" => today.at(11, 0, 0, 0),
        "fika" => today.at(15, 0, 0, 0),
        "teatime" => today.at(16, 0, 0, 0),
        _ if text.contains(['/', '.']) => american(&text.replace('.', "/"), today)?,
        _ if matches!(text.len(), 4 | 6) && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            let pairs: Vec<_> = (0..text.len()).step_by(2).map(|at| &text[at..at + 2]).collect();
            american(&pairs.join("/"), today)?
        }
        _ if text.contains('-') => text.parse().ok()?,
        _ => today.to_datetime(clock(&text)?),
    };
    Some(now.time_zone().to_timestamp(time).ok()?.as_second())
}

/// Reads an offset such as `-7days`.
fn offset_secs(text: &str) -> Option<i64> {
    if text.is_empty() {
        return Some(0);
    }
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];
    let unit = unit.strip_suffix('s').unwrap_or(unit);
    let (_, secs) = units.into_iter().find(|(name, _)| name.starts_with(unit))?;
    number.parse::<i64>().ok()?.checked_mul(secs)
}

/// Reads a time of the form `MM/DD[/YY][-HH:MM[:SS]]`.
fn american(text: &str, today: Date) -> Option<DateTime> {
    let (date, time) = text.split_once('-').unwrap_or((text, "0:00"));
    let mut numbers = date.split('/').map(|number| number.parse::<i8>().ok());
    let (month, day) = (numbers.next()??, numbers.next()??);
    // sacct takes a month that is still to come for last year's.
    let latest_year = today.year() - i16::from(month > today.month());
    let year = numbers.next().map_or(Some(latest_year), |year| Some(2000 + i16::from(year?)))?;
    Some(Date::new(year, month, day).ok()?.to_datetime(clock(time)?))
}

fn clock(text: &str) -> Option<Time> {
    ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
        .iter()
        .find_map(|form| Time::strptime(form, text).ok())
}
