//! The job's course in words: its progress, its stalls and its steps.

use gpuacct_record::units::round_secs;
use gpuacct_record::{Progress, Run, Stall, Step};
use jiff::tz::TimeZone;

use super::table::{MAX_COLUMNS, table};
use crate::columns::Align::{Left, Right};
use crate::format::{self, count, or_unknown};

const MEANS: [(&str, &str); 8] = [
    ("tokens_per_sec", "tokens a second"),
    ("samples_per_sec", "samples a second"),
    ("ns_per_day", "ns a day"),
    ("tflops", "TFLOP/s"),
    ("mfu_pct", "% MFU"),
    ("forward_ms", "ms forward"),
    ("backward_ms", "ms backward"),
    ("data_ms", "ms for data"),
];

fn progress_of(run: &Run) -> Option<&Progress> {
    run.record.gpuacct.output.as_ref()?.progress.as_ref()
}

/// Says how far the job got, and when.
pub fn last_progress(run: &Run, zone: &TimeZone) -> Option<String> {
    let progress = progress_of(run)?;
    let planned = progress.planned_iterations.map(|all| format!(" of {all}")).unwrap_or_default();
    let when = if progress.timed_by_log { "at" } else { "by" };
    let time = or_unknown(progress.last.and_then(|secs| format::time(secs, zone)));
    Some(format!("Last progress: iteration {}{planned}, {when} {time}.", progress.last_iteration?))
}

/// Gives all that is known of the job's progress and stalls.
pub fn sentences(run: &Run, zone: &TimeZone) -> Vec<String> {
    let progress = progress_of(run).into_iter().flat_map(|progress| {
        [
            iterations(run, progress),
            iteration_times(progress),
            means(progress),
            last_progress(run, zone),
        ]
    });
    let stalls = run.stalls().map(|stall| stall_sentence(&stall, zone));
    progress.flatten().chain(stalls).map(|line| format::ascii(&line, MAX_COLUMNS)).collect()
}

fn iterations(run: &Run, progress: &Progress) -> Option<String> {
    let start = run.job.start.or(run.record.gpuacct.start);
    let secs =
        progress.first.zip(start).map(|(first, start)| first.saturating_sub(start).max(0) as u64);
    let when = if progress.timed_by_log { "after" } else { "within" };
    let first = secs.map(|secs| format!(", the first {when} {}", format::duration(secs)));
    Some(format!(
        "Progress: {}{}{}.",
        if progress.at_least { "at least " } else { "" },
        count(progress.iterations?, "iteration"),
        first.unwrap_or_default()
    ))
}

fn iteration_times(progress: &Progress) -> Option<String> {
    let times = progress.iteration_us?;
    let (divisor, unit) = if times.median < 1_000_000 { (1e3, "ms") } else { (1e6, "s") };
    let [median, p10, p90, slowest] = [times.median, times.p10, times.p90, times.slowest]
        .map(|us| format::figure(us as f64 / divisor));
    let or_more = if progress.at_least || progress.averaged { " or more" } else { "" };
    let slowest = format!("the slowest {slowest} {unit}{or_more}");
    if progress.averaged {
        return Some(format!("An iteration took {median} {unit}, and {slowest}."));
    }
    Some(format!(
        "An iteration took {median} {unit}. Four in five took {p10} to {p90} {unit}, and {slowest}."
    ))
}

fn means(progress: &Progress) -> Option<String> {
    let mean = |(name, unit): &(&str, &str)| {
        Some(format!("{} {unit}", format::figure(*progress.means.get(*name)?)))
    };
    let means: Vec<_> = MEANS.iter().filter_map(mean).collect();
    (!means.is_empty()).then(|| format!("On average: {}.", means.join(", ")))
}

fn stall_sentence(stall: &Stall, zone: &TimeZone) -> String {
    let how = match (stall.waiting, stall.traffic) {
        (true, true) => "the GPUs waited while data moved",
        (true, false) => "the GPUs waited",
        (false, _) => "no GPU worked",
    };
    let start = or_unknown(format::time(stall.start, zone));
    format!("Stall: from {start} on, {how} for {}.", format::duration(stall.secs))
}

/// Lists the steps for which `is_wanted` holds, in the order in which they began.
pub fn steps(run: &Run, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let details = &run.record.gpuacct;
    let mut steps: Vec<_> = details.steps.iter().filter(|(id, _)| is_wanted(id)).collect();
    steps.sort_by_key(|(id, _)| id.parse::<u32>().ok());
    let secs = |ms: Option<u64>| or_unknown(ms.map(|ms| round_secs(ms).to_string()));
    let row = |(id, step): &(&String, &Step)| {
        [
            format!("{}.{id}", run.id()),
            format::duration(round_secs(step.ms)),
            secs(step.busy_ms),
            or_unknown(step.working_pct().map(|pct| format!("{pct} %"))),
            or_unknown(
                step.peak_bytes.or(step.busy_ms.filter(|&ms| ms == 0)).map(format::mebibytes),
            ),
        ]
    };
    let rows: Vec<_> = steps.iter().map(row).collect();
    if rows.is_empty() {
        return Vec::new();
    }
    let columns = [
        ("Step", Left),
        ("Elapsed", Right),
        ("gpusecs", Right),
        ("Working", Right),
        ("Max mem", Right),
    ];
    let left_out = details.steps_seen.filter(|_| rows.len() > 1);
    let left_out =
        left_out.map(|seen| format!("Shown: the {} longest of at least {seen} steps.", rows.len()));
    table(&columns, &rows).into_iter().chain(left_out).collect()
}

/// Gives one step's figures, or `None` if the record has none for it.
pub fn step_report(run: &Run, step: &str) -> Option<String> {
    Some(steps(run, |id| id == step))
        .filter(|lines| !lines.is_empty())
        .map(|lines| lines.join("\n") + "\n")
}
