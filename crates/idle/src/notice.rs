//! What users are told while their job runs.

use gpuacct_advice::format::{self, duration};
use gpuacct_advice::{TimeZone, idle_state};
use gpuacct_config::Terms;
use gpuacct_record::Intervention;

use crate::decision::Warning;

const SUGGESTED_SNOOZE_SECS: u64 = 7200;

/// A message to a job's owner.
pub struct Notice {
    pub subject: String,
    /// These have none of the owner's own text, apart from the job's id.
    pub lines: Vec<String>,
    /// Where a hung job's processes are. It follows the first line.
    pub stacks: Vec<String>,
}

impl Notice {
    pub fn all_lines(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().take(1).chain(&self.stacks).chain(self.lines.iter().skip(1))
    }

    pub fn for_job(&self) -> String {
        among_its_own(self.all_lines())
    }

    /// This text becomes an argument of scontrol, which any user of the node can read.
    pub fn for_terminal(&self, id: &str) -> String {
        let hint = (!self.stacks.is_empty())
            .then(|| format!("To see where it hangs, run: gpuacct why {id}"));
        among_its_own(self.lines.iter().chain(&hint))
    }
}

/// Each line says who speaks, since it stands among the job's own.
fn among_its_own<'a>(lines: impl Iterator<Item = &'a String>) -> String {
    lines.map(|line| format!("gpuacct: {line}\n")).collect()
}

impl Warning {
    pub fn notice(&self, id: &str, terms: &Terms, now_secs: i64, zone: &TimeZone) -> Notice {
        let seen = format!(
            "has {} for {}",
            idle_state(self.is_hang, self.has_blips),
            duration(self.idle_secs)
        );
        let seems = if self.is_hang { " The job seems to hang." } else { "" };
        let mut lines = vec![format!(
            "WARNING at {}: every GPU of job {id} {seen}.{seems}",
            format::or_unknown(format::time(now_secs, zone))
        )];
        let work = if self.has_blips { "next to no work" } else { "no work" };
        let subject = match self.end {
            Ok(secs) => {
                let when =
                    format::or_unknown(format::time(now_secs.saturating_add_unsigned(secs), zone));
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
        Notice { subject, lines, stacks: Vec::new() }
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
    Notice { subject, lines: lines.into(), stacks: Vec::new() }
}

/// This is for a job on a terminal, which gets no report.
pub fn cancellation(id: &str, idle: &Intervention) -> String {
    format!(
        "gpuacct: Cancelling job {id}, since every GPU has {} for {}.",
        idle_state(idle.hung, idle.blips),
        format::or_unknown(idle.idle_secs.map(duration))
    )
}
