//! What a user asks of the policy, by words such as `gpuacct:snooze=2h` in their job's comment.

use gpuacct_config::Terms;
use gpuacct_record::parse_duration;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit};

const SNOOZE: &str = "gpuacct:snooze";
const SIGNAL: &str = "gpuacct:signal=";
/// A program can catch each of these.
const SIGNALS: [(&str, &str); 7] = [
    ("HUP", "1"),
    ("INT", "2"),
    ("USR1", "10"),
    ("USR2", "12"),
    ("TERM", "15"),
    ("URG", "23"),
    ("XCPU", "24"),
];
/// This is sbatch's default too.
const USUAL_SIGNAL_SECS: u64 = 60;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IdleOptions {
    pub snooze: Option<Snooze>,
    pub signal: Option<Signal>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Snooze {
    /// Each time that the job stands idle, it gets so many seconds more.
    For(u64),
    /// It is kept until that epoch second.
    Until(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signal {
    pub name: &'static str,
    /// It goes to the batch script, and not to the job's steps.
    pub to_script: bool,
    /// The time between the signal and the job's end.
    pub secs: u64,
}

impl IdleOptions {
    /// Of several words of one kind, the last counts.
    pub fn of(comment: &[u8]) -> Self {
        let comment = String::from_utf8_lossy(comment).to_lowercase();
        let words = || comment.split_whitespace().rev();
        Self { snooze: words().find_map(snooze), signal: words().find_map(signal) }
    }

    /// Joins the options of two components of a job. The snooze that lasts longer counts.
    pub fn and(self, other: Self, now_secs: i64) -> Self {
        let length = |snooze: &Snooze| match *snooze {
            Snooze::For(secs) => i128::from(secs),
            Snooze::Until(end) => i128::from(end) - i128::from(now_secs),
        };
        Self {
            snooze: self.snooze.into_iter().chain(other.snooze).max_by_key(length),
            signal: self.signal.or(other.signal),
        }
    }

    /// Gives the signal that the site grants.
    pub fn signal_under(&self, terms: &Terms) -> Option<Signal> {
        let signal = self.signal.filter(|_| terms.max_signal_secs > 0)?;
        Some(Signal { secs: signal.secs.min(terms.max_signal_secs), ..signal })
    }
}

/// Whoever mistypes the time still wants their job kept, so they get all that the site allows.
fn snooze(word: &str) -> Option<Snooze> {
    let value = word.strip_prefix(SNOOZE)?.trim_start_matches(['=', ':']);
    let until = value.parse::<Timestamp>().ok().map(|end| Snooze::Until(end.as_second()));
    Some(until.unwrap_or_else(|| Snooze::For(parse_secs(value).unwrap_or(u64::MAX))))
}

/// Reads `[B:]SIGNAL[@SECONDS]`, as `sbatch --signal` does.
fn signal(word: &str) -> Option<Signal> {
    let value = word.strip_prefix(SIGNAL)?;
    let (to_script, value) = value.strip_prefix("b:").map_or((false, value), |rest| (true, rest));
    let (wanted, secs) = match value.split_once('@') {
        Some((name, secs)) => (name, secs.parse().ok().or_else(|| parse_secs(secs))?),
        None => (value, USUAL_SIGNAL_SECS),
    };
    let wanted = wanted.strip_prefix("sig").unwrap_or(wanted);
    let is_it =
        |(name, number): &&(&str, &str)| name.eq_ignore_ascii_case(wanted) || *number == wanted;
    Some(Signal { name: SIGNALS.iter().find(is_it)?.0, to_script, secs })
}

/// Reads a length of time such as `2h`, `1h30m` or `02:00:00`. As in Slurm, a bare number is minutes.
pub fn parse_secs(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    if text == "off" {
        Some(0)
    } else if let Ok(minutes) = text.parse::<u32>() {
        Some(u64::from(minutes) * 60)
    } else if text.contains(':') {
        parse_duration(&text)
    } else {
        let span = text.parse::<Span>().ok().filter(|span| !span.is_negative())?;
        Some(span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok()? as u64)
    }
}

/// Gives the comment with that end of a snooze in place of any other. All else stays as it is.
pub fn with_snooze(comment: &[u8], until: Option<Timestamp>) -> Vec<u8> {
    let is_snooze = |word: &&[u8]| IdleOptions::of(word).snooze.is_some();
    let kept = comment.split_inclusive(u8::is_ascii_whitespace).filter(|word| !is_snooze(word));
    let mut comment = kept.collect::<Vec<_>>().concat().trim_ascii_end().to_vec();
    if let Some(until) = until {
        let gap = if comment.is_empty() { "" } else { " " };
        comment.extend(format!("{gap}{SNOOZE}={until:.0}").bytes());
    }
    comment
}
