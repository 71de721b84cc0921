//! What users are told, while their job runs and in its report.

use gpuacct_config::Terms;
use gpuacct_record::{Intervention, Run};
use jiff::tz::TimeZone;

use super::decision::Warning;
use crate::format::{self, count, duration};

const SUGGESTED_SNOOZE_SECS: u64 = 7200;
const PROMPT_EXIT_SECS: u64 = 2;

/// A message to a job's owner. It has none of their own text, apart from the job's id.
pub struct Notice {
    pub subject: String,
    pub lines: Vec<String>,
}

impl Notice {
    /// Each line says who speaks, since it stands among the job's own.
    pub fn for_job(&self) -> String {
        self.lines.iter().map(|line| format!("gpuacct: {line}\n")).collect()
    }
}

fn at(epoch_secs: i64, zone: &TimeZone) -> String {
    format::or_unknown(format::time(epoch_secs, zone))
}

fn state(is_hang: bool, has_blips: bool) -> &'static str {
    match (is_hang, has_blips) {
        (true, _) => "only waited",
        (false, true) => "been idle but for short bursts",
        (false, false) => "been idle",
    }
}

impl Warning {
    pub fn notice(&self, id: &str, terms: &Terms, now_secs: i64, zone: &TimeZone) -> Notice {
        let seen =
            format!("has {} for {}", state(self.is_hang, self.has_blips), duration(self.idle_secs));
        let seems = if self.is_hang { " The job seems to hang." } else { "" };
        let mut lines = vec![format!(
            "WARNING at {}: every GPU of job {id} {seen}.{seems}",
            at(now_secs, zone)
        )];
        let work = if self.has_blips { "next to no work" } else { "no work" };
        let subject = match self.end {
            Ok(secs) => {
                let when = at(now_secs.saturating_add_unsigned(secs), zone);
                let what = match self.signal {
                    Some(signal) => format!(
                        "gets SIG{} at {when}, and is cancelled {} s later",
                        signal.name, signal.secs
                    ),
                    None => format!("will be cancelled at {when}, in {}", duration(secs)),
                };
                let how = if self.has_blips { "for longer" } else { "again" };
                lines.push(format!("Unless a GPU works {how}, the job {what}."));
                let is_spent = terms.max_snooze_secs > 0 && self.snooze_left_secs == 0;
                lines.extend(
                    is_spent
                        .then(|| "It has had all the snoozes that this site allows.".to_owned()),
                );
                lines.extend((self.snooze_left_secs > 0).then(|| {
                    let secs = self.snooze_left_secs.min(SUGGESTED_SNOOZE_SECS);
                    let length = if secs.is_multiple_of(3600) {
                        format!("{}h", secs / 3600)
                    } else {
                        duration(secs)
                    };
                    format!("To keep it, run: gpuacct snooze {id} {length}")
                }));
                format!("Job {id} will be cancelled at {when}, since its GPUs do {work}")
            }
            Err(spared) => {
                lines.push(format!("The job is left running, because {}.", spared.explanation()));
                format!("The GPUs of job {id} do {work}")
            }
        };
        lines.push(format!("If you no longer need it, free its GPUs with: scancel {id}"));
        Notice { subject, lines }
    }
}

pub fn unused_gpus(id: &str, unused: u64, gpus: u64, terms: &Terms) -> Notice {
    let subject = format!("Job {id} leaves {unused} of its {gpus} GPUs unused");
    let lines = [
        format!(
            "WARNING: job {id} has left {unused} of its {gpus} GPUs idle for {} or more.",
            duration(terms.warn_secs)
        ),
        "The job is not cancelled for that. Next time, ask for the GPUs that the program uses."
            .to_owned(),
    ];
    Notice { subject, lines: lines.into() }
}

/// This is for a job on a terminal, which gets no report.
pub fn cancellation(id: &str, idle: &Intervention) -> String {
    format!(
        "gpuacct: Cancelling job {id}, since every GPU has {} for {}.",
        state(idle.hung, idle.blips),
        format::or_unknown(idle.idle_secs.map(duration))
    )
}

/// Gives the GPU time that was left to the job's time limit when gpuacct ended it. The job might
/// have ended sooner by itself, so this is the most that was saved.
pub fn freed_gpu_secs(run: &Run) -> Option<u64> {
    let details = &run.record.gpuacct;
    run.ended_as_idle_at()?;
    let ran_secs = run.elapsed_secs()?.saturating_sub(details.suspendedsecs.unwrap_or(0));
    let gpu_secs =
        run.job.time_limit_secs()?.saturating_sub(ran_secs).saturating_mul(details.gpus?);
    Some(gpu_secs.saturating_mul(details.gpu_share_permille.unwrap_or(1000)) / 1000)
}

fn cause(idle: &Intervention) -> String {
    let length = format::or_unknown(idle.idle_secs.map(duration));
    format!("every GPU had {} for {length}", state(idle.hung, idle.blips))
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
    let is_running = run.is_in_state("RUNNING");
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
