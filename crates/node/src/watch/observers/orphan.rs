//! Notices a job that has ended without an epilog.
//!
//! If gpuacct is unhooked while a job runs, no epilog comes, and the watcher would hold the GPUs
//! for good. So a node that has had no step for a long time asks slurmctld, ever more rarely.

use std::time::Duration;

use gpuacct_gpu::Now;
use gpuacct_os::errand::Errand;
use gpuacct_os::log;
use gpuacct_slurm::scontrol;

use crate::job::LocalJob;
use crate::watch::observer::{Observer, Scene};

/// The node's clock and slurmctld's may differ by this much.
const CLOCK_SLACK_SECS: i64 = 60;

#[derive(Default)]
pub struct OrphanCheck {
    checks: u32,
    has_ended: Option<Errand<bool>>,
    ended: Option<Now>,
}

impl Observer for OrphanCheck {
    fn attend(&mut self, Scene { config, state, host, bell, .. }: &mut Scene) {
        if Errand::take_result(&mut self.has_ended) == Some(true) {
            log::job(state.job.id(), "the job has ended, and no epilog ran");
            self.ended = Some(host.last_step_seen().unwrap_or(state.clock.now()));
            return;
        }
        if host.has_step() {
            self.checks = 0;
            return;
        }
        let Some(since) = host.last_step_seen().or(state.began) else { return };
        let patience = config.deadlines.orphan.saturating_mul(1 << self.checks.min(30));
        let waited = Duration::from_micros(state.clock.now().us.abs_diff(since.us));
        if waited >= patience && self.has_ended.is_none() {
            self.checks += 1;
            let job = state.job.clone();
            self.has_ended = Some(bell.send(move || has_ended(&job, since)));
        }
    }

    fn saw_end(&self) -> Option<Now> {
        self.ended
    }
}

/// A start after this node last saw the job is another attempt's.
fn has_ended(job: &LocalJob, last_seen: Now) -> bool {
    let start = scontrol::running_since(&job.slurm, job.id());
    let start = log::or_log(job.id(), "ask whether the job still runs", start);
    start.is_some_and(|start| start.is_none_or(|start| start > last_seen.secs() + CLOCK_SLACK_SECS))
}
