//! Figures and other people's text, made fit to print.

use gpuacct_record::units::{GIB, MIB};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthChar;

pub fn or_unknown(text: Option<String>) -> String {
    text.unwrap_or_else(|| "unknown".to_owned())
}

pub fn time(epoch_secs: i64, zone: &TimeZone) -> Option<String> {
    let time = zone.to_datetime(Timestamp::from_second(epoch_secs).ok()?);
    Some(time.strftime("%Y-%m-%dT%H:%M:%S").to_string())
}

/// Writes a duration as Slurm does.
pub fn duration(secs: u64) -> String {
    let clock = format!("{:02}:{:02}:{:02}", secs / 3600 % 24, secs / 60 % 60, secs % 60);
    match secs / 86_400 {
        0 => clock,
        days => format!("{days}-{clock}"),
    }
}

/// The size is rounded up, so that a small peak doesn't read as none.
pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(MIB))
}

pub fn size(bytes: u64) -> String {
    match bytes / GIB {
        0 => mebibytes(bytes),
        1..1024 => format!("{:.1} GiB", bytes as f64 / GIB as f64),
        _ => format!("{:.1} TiB", bytes as f64 / (GIB << 10) as f64),
    }
}

pub fn hours(secs: u64) -> String {
    figure(secs as f64 / 3600.0)
}

/// Writes GPU time in a unit that suits it, as in "45 GPU-minutes".
pub fn gpu_time(secs: u64) -> String {
    format!("{} {}", in_unit_of(secs, secs), gpu_unit(secs).1)
}

/// Writes a part of a job's GPU time in the unit of the whole, as in "9.0 of 10.0 GPU-hours".
pub(crate) fn share_of_gpu_time(part: Option<u64>, all: Option<u64>) -> String {
    let whole = all.or(part).unwrap_or_default();
    let [part, all] = [part, all].map(|secs| or_unknown(secs.map(|secs| in_unit_of(secs, whole))));
    format!("{part} of {all} {}", gpu_unit(whole).1)
}

fn gpu_unit(secs: u64) -> (u64, &'static str) {
    match secs {
        ..600 => (1, "GPU-seconds"),
        600..7200 => (60, "GPU-minutes"),
        _ => (3600, "GPU-hours"),
    }
}

/// Writes a number of seconds in the unit that suits `whole`.
pub(crate) fn in_unit_of(secs: u64, whole: u64) -> String {
    let unit = gpu_unit(whole).0;
    match secs as f64 / unit as f64 {
        _ if unit == 1 || secs == 0 => secs.to_string(),
        ..0.05 => "under 0.1".to_owned(),
        value @ ..100.0 => format!("{value:.1}"),
        value => format!("{value:.0}"),
    }
}

/// Writes at least two significant digits, so that a small figure doesn't read as 0.
pub fn figure(value: f64) -> String {
    let decimals = match value {
        0.0 | 100.0.. => 0,
        1.0.. => 1,
        _ => (1.0 - value.log10().floor()).min(5.0) as usize,
    };
    format!("{value:.decimals$}")
}

/// Writes two decimals, as for money. A small amount must not read as none.
pub fn amount(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 { "<0.01".to_owned() } else { format!("{amount:.2}") }
}

pub fn energy(joules: u64) -> String {
    match joules {
        ..1000 => format!("{joules} J"),
        1000..1_000_000 => format!("{:.2} kJ", joules as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} MJ", joules as f64 / 1e6),
        _ => format!("{:.2} GJ", joules as f64 / 1e9),
    }
}

pub fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

pub fn ascii(text: &str, columns: usize) -> String {
    let printable = |c: char| if c.is_ascii_graphic() || c == ' ' { c } else { '?' };
    shorten(&text.chars().map(printable).collect::<String>(), columns)
}

/// Works like [`ascii`] for a sentence, which goes on in further lines.
pub fn wrapped(text: &str, columns: usize) -> Vec<String> {
    // Only a damaged record makes a sentence that needs more.
    const MOST_LINES: usize = 3;
    let text = ascii(text, (MOST_LINES - 1) * columns);
    let lines = textwrap::wrap(
        &text,
        textwrap::Options::new(columns)
            .subsequent_indent("   ")
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    );
    lines.into_iter().take(MOST_LINES).map(String::from).collect()
}

/// A job's name keeps its letters, but nothing that moves the cursor or reorders the line.
pub fn name(text: &str, columns: usize) -> String {
    let is_layout = |c| matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let harmless = |c: char| if c.is_control() || is_layout(c) { '?' } else { c };
    shorten(&text.chars().map(harmless).collect::<String>(), columns)
}

fn shorten(text: &str, columns: usize) -> String {
    // Marks that take no room are counted too, so that their number has a bound.
    let width = |c: char| c.width().unwrap_or(1).max(1);
    if text.chars().map(width).sum::<usize>() <= columns {
        return text.to_owned();
    }
    let mut used = "...".len();
    let fits = |&c: &char| {
        used += width(c);
        used <= columns
    };
    text.chars().take_while(fits).chain("...".chars()).collect()
}
