//! What the policy for idle jobs did, as the job's report tells it.

use gpuacct_record::{Intervention, Run, State};
use jiff::tz::TimeZone;

use crate::format::{self, count, duration};

const PROMPT_EXIT_SECS: u64 = 2;

fn at(epoch_secs: i64, zone: &TimeZone) -> String {
    format::or_unknown(format::time(epoch_secs, zone))
}

/// These words fit after "every GPU has".
pub fn idle_state(is_hang: bool, has_blips: bool) -> &'static str {
    match (is_hang, has_blips) {
        (true, _) => "only waited",
        (false, true) => "been idle but for short bursts",
        (false, false) => "been idle",
    }
}

fn cause(idle: &Intervention) -> String {
    let length = format::or_unknown(idle.idle_secs.map(duration));
    format!("every GPU had {} for {length}", idle_state(idle.hung, idle.blips))
}

/// Says how the job ended, if gpuacct ended it.
pub fn ending(run: &Run) -> Option<String> {
    let idle = run.record.gpuacct.idle.as_ref()?;
    // A job that exits at the signal by itself was not cancelled, but its user should know why.
    let after_signal = run.job.end.zip(idle.signalled).map(|(end, signal)| end.abs_diff(signal));
    let obeyed = after_signal.is_some_and(|secs| secs <= PROMPT_EXIT_SECS) && !idle.dry_run;
    run.ended_as_idle_at().or(idle.due.filter(|_| obeyed))?;
    let how = if idle.cancelled.is_some() {
        "Cancelled by gpuacct"
    } else {
        "Ended after gpuacct's signal"
    };
    Some(format!("{how}: {}.", cause(idle)))
}

/// Says what else the policy did.
pub fn notes(run: &Run, zone: &TimeZone) -> Vec<String> {
    let Some(idle) = &run.record.gpuacct.idle else { return Vec::new() };
    let is_running = run.job.is(State::Running);
    let warned = idle.warned.map(|time| {
        let times = if idle.warnings > 1 {
            format!(" {} times, last", idle.warnings)
        } else {
            String::new()
        };
        format!("{times} at {}", at(time, zone))
    });
    let lines = match (warned, idle.cancelled) {
        (Some(_), Some(time)) if idle.dry_run => {
            vec![format!(
                "In a dry run, gpuacct would have cancelled the job at {}: {}.",
                at(time, zone),
                cause(idle)
            )]
        }
        (Some(when), _) if idle.dry_run => {
            vec![format!("In a dry run, gpuacct would have warned the job{when}.")]
        }
        (Some(when), _) if ending(run).is_some() => {
            vec![format!("It was warned{when}.")]
        }
        (Some(when), _) => {
            let due = idle
                .due
                .filter(|_| is_running)
                .map(|time| format!("It is due to be cancelled at {}.", at(time, zone)));
            let spared = idle
                .spared
                .map(|spared| format!("It was left running, because {}.", spared.explanation()));
            [format!("gpuacct warned the job{when}: {}.", cause(idle))]
                .into_iter()
                .chain(due.or(spared))
                .collect()
        }
        (None, _) => Vec::from_iter(idle.spared.map(|spared| {
            format!("The idle job was left running, because {}.", spared.explanation())
        })),
    };
    let unused = idle.unused_gpus.filter(|_| !idle.dry_run);
    let unused = unused
        .map(|gpus| format!("gpuacct warned the job that it left {} unused.", count(gpus, "GPU")));
    lines.into_iter().chain(unused).collect()
}
