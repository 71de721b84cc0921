//! What the policy for idle jobs has done, and what that has saved.

use gpuacct_advice::format::{self, count};
use gpuacct_advice::idle::freed_gpu_secs;
use gpuacct_record::Spared;

use crate::Judged;

const JOBS_NAMED: usize = 10;

#[derive(Default)]
pub struct Interventions {
    real: Counts,
    dry: Counts,
    /// These jobs were ended and had no time limit, so their saving is unknown.
    unlimited: u64,
    /// These jobs were left running, since their GPUs ran blips.
    blipping: Vec<String>,
}

#[derive(Default)]
struct Counts {
    warned: u64,
    ended: u64,
    saved_secs: u64,
}

impl Interventions {
    pub fn add(&mut self, job: &Judged) {
        let (run, details) = (&job.run, &job.run.record.gpuacct);
        let Some(idle) = details.idle.as_ref().filter(|idle| idle.warnings > 0) else { return };
        let (counts, ended, saved) = if idle.dry_run {
            let after = |(end, cancelled): (i64, i64)| end.saturating_sub(cancelled).max(0) as u64;
            let secs = details.end.zip(idle.cancelled).map(after);
            (
                &mut self.dry,
                idle.cancelled,
                secs.zip(details.gpus).map(|(secs, gpus)| secs.saturating_mul(gpus)),
            )
        } else {
            (&mut self.real, run.ended_as_idle_at(), freed_gpu_secs(run))
        };
        if idle.spared == Some(Spared::Blips) && ended.is_none() {
            self.blipping.push(run.id());
        }
        counts.warned += 1;
        counts.ended += u64::from(ended.is_some());
        counts.saved_secs = counts.saved_secs.saturating_add(job.counted(saved.unwrap_or(0)));
        self.unlimited += u64::from(ended.is_some() && saved.is_none() && !idle.dry_run);
    }

    pub fn lines(&self) -> Vec<String> {
        let Self { real, dry, unlimited, blipping } = self;
        let mut lines = Vec::new();
        if real.warned > 0 {
            let mut line = format!(
                "gpuacct warned {} and cancelled {}.",
                count(real.warned, "idle job"),
                real.ended
            );
            if real.ended > *unlimited {
                line += &format!(
                    " That saved up to {}, counted to their time limits.",
                    format::gpu_time(real.saved_secs)
                );
            }
            if *unlimited > 0 {
                line += &format!(
                    " The saving is unknown for {} without a time limit.",
                    count(*unlimited, "job")
                );
            }
            lines.push(line);
        }
        lines.extend((dry.warned > 0).then(|| {
            let (jobs, saved) = (count(dry.warned, "idle job"), format::gpu_time(dry.saved_secs));
            format!(
                "In a dry run, gpuacct would have warned {jobs}, cancelled {}, and saved {saved}.",
                dry.ended
            )
        }));
        lines.extend((!blipping.is_empty()).then(|| {
            let latest = &blipping[blipping.len().saturating_sub(JOBS_NAMED)..];
            let such_as = if latest.len() < blipping.len() { ", such as" } else { ":" };
            format!(
                "It spared {} whose GPUs ran only short bursts{such_as} {}.",
                count(blipping.len() as u64, "job"),
                latest.join(", ")
            )
        }));
        lines
    }
}
