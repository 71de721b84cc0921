//! What the policy for idle jobs has done, and what that has saved.

use gpuacct_advice::format::{self, count};
use gpuacct_idle::saved_gpu_secs;
use gpuacct_record::Spared;

use crate::Judged;

const JOBS_NAMED: usize = 10;

#[derive(Default)]
pub struct Interventions {
    real: Counts,
    dry: Counts,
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
        let (counts, ended) = if idle.dry_run {
            (&mut self.dry, idle.cancelled)
        } else {
            (&mut self.real, run.ended_as_idle_at())
        };
        if idle.spared == Some(Spared::Blips) && ended.is_none() {
            self.blipping.push(run.id());
        }
        counts.warned += 1;
        counts.ended += u64::from(ended.is_some());
        counts.saved_secs =
            counts.saved_secs.saturating_add(job.counted(saved_gpu_secs(run).unwrap_or(0)));
    }

    pub fn lines(&self) -> Vec<String> {
        let Self { real, dry, blipping } = self;
        let mut lines = Vec::from_iter((real.warned > 0).then(|| {
            let saved = (real.ended > 0).then(|| {
                format!(" That saved an estimated {}.", format::gpu_time(real.saved_secs))
            });
            format!(
                "gpuacct warned {} and cancelled {}.{}",
                count(real.warned, "idle job"),
                real.ended,
                saved.unwrap_or_default()
            )
        }));
        lines.extend((dry.warned > 0).then(|| {
            let (jobs, saved) = (count(dry.warned, "idle job"), format::gpu_time(dry.saved_secs));
            format!(
                "In a dry run, gpuacct would have warned {jobs}, cancelled {}, and saved an estimated {saved}.",
                dry.ended
            )
        }));
        lines.extend((real.ended + dry.ended > 0).then(|| {
            "The estimate counts to a job's time limit, but for no longer than it had been idle.".to_owned()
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
