//! Notices a job that has ended without an epilog.
//!
//! If gpuacct is unhooked while a job runs, no epilog comes, and the watcher would hold the GPUs
//! for good. So a node that has had no step for a long time asks slurmctld, ever more rarely.

use std::time::{Duration, Instant};

use gpuacct_os::background::BackgroundTask;
use gpuacct_os::clock::Now;
use gpuacct_os::log;
use gpuacct_record::{NodeUsage, Reason};
use gpuacct_slurm::{LocalJob, scontrol};

use crate::watch::observer::{Observer, WatchContext};

/// The node's clock and slurmctld's may differ by this much.
const CLOCK_SLACK_SECS: i64 = 60;

#[derive(Default)]
pub struct OrphanCheck {
    checks: u32,
    has_ended: Option<BackgroundTask<bool>>,
    ended: Option<Now>,
    /// How many checkpoints had come when a step was last seen.
    checkpoints_with_step: Option<u64>,
    /// The GPUs' usage at the first checkpoint after that. Later ones may hold other jobs' work.
    after_last_step: Option<NodeUsage>,
}

impl Observer for OrphanCheck {
    fn attend(
        &mut self,
        WatchContext { config, state, sampler, host, waker, .. }: &mut WatchContext,
    ) {
        if BackgroundTask::take_result(&mut self.has_ended) == Some(true) {
            log::job(state.job.id(), "the job has ended, and no epilog ran");
            self.ended = Some(host.last_step_seen().unwrap_or(state.clock.now()));
            return;
        }
        if host.has_step() {
            (self.checks, self.after_last_step) = (0, None);
            self.checkpoints_with_step = Some(sampler.checkpoints());
            return;
        }
        // The next checkpoint may have been on its way while the step still ran.
        if self.checkpoints_with_step.take_if(|count| sampler.checkpoints() > *count + 1).is_some()
        {
            self.after_last_step = Some(sampler.so_far(sampler.meter().as_ref(), state));
        }
        let Some(since) = host.last_step_seen().or(state.began) else { return };
        let patience = config.deadlines.orphan.saturating_mul(1 << self.checks.min(30));
        let waited = Duration::from_micros(state.clock.now().us.abs_diff(since.us));
        if waited >= patience && self.has_ended.is_none() {
            self.checks += 1;
            let job = state.job.clone();
            self.has_ended = Some(waker.spawn(move || has_ended(&job, since)));
        }
    }

    fn saw_end(&self) -> Option<Now> {
        self.ended
    }

    fn on_end(&mut self, WatchContext { state, host, .. }: &mut WatchContext, _: Instant) {
        if self.ended.is_none() && state.missed_epilog() {
            self.ended = Some(host.last_step_seen().unwrap_or(state.clock.now()));
        }
    }

    fn before_release(&mut self, _: &mut WatchContext, usage: &mut NodeUsage, _: Instant) {
        if self.ended.is_some() {
            if let Some(earlier) = self.after_last_step.take() {
                *usage = earlier;
            }
            usage.node.reasons.insert(Reason::NoEpilog);
        }
    }
}

/// A start after this node last saw the job is another attempt's.
fn has_ended(job: &LocalJob, last_seen: Now) -> bool {
    let start = scontrol::running_since(&job.slurm, job.id());
    let start = log::or_log(job.id(), "ask whether the job still runs", start);
    start.is_some_and(|start| start.is_none_or(|start| start > last_seen.secs() + CLOCK_SLACK_SECS))
}
