//! Looks after a job's IMEX domain from its prolog to its epilog. What goes wrong becomes a fault.

use std::time::{Duration, Instant};

use gpuacct_gpu::nvidia::imex::is_installed;
use gpuacct_os::background::BackgroundTask;
use gpuacct_os::log;
use gpuacct_record::{Blame, Fault, FaultKind, NodeUsage};

use crate::imex::{self, Check};
use crate::job::Gpus;
use crate::state::State;
use crate::watch::observer::{Observer, WatchContext};

/// A helper that has used up its time needs this much more to be killed and to say so.
const KILL_TIME: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Imex {
    /// This task starts or stops the service, and says whether that worked.
    switching: Option<BackgroundTask<bool>>,
    has_seen_a_step: bool,
    check: Option<Check>,
}

impl Observer for Imex {
    fn on_start(&mut self, WatchContext { config, state, waker, .. }: &mut WatchContext) {
        if !imex::is_ours_to_start(config, &state.job, &state.gpus) {
            return;
        }
        // This is saved first, so that the epilog stops the service even if this process dies.
        state.runs_imex = true;
        state.save();
        let (config, env) = ((*config).clone(), state.job.env.clone());
        self.switching = Some(waker.spawn(move || {
            let started = imex::set(&config, Some(&env), config.deadlines.prolog * 7 / 8);
            log::or_log(env.job, "start IMEX", started).is_some()
        }));
    }

    fn attend(&mut self, WatchContext { config, state, host, .. }: &mut WatchContext) {
        if BackgroundTask::take_result(&mut self.switching) == Some(false) {
            state.imex_failed_at = Some(state.clock.now().secs());
        }
        // By the first step, the site's own prolog has had its turn too.
        if !host.has_step() || std::mem::replace(&mut self.has_seen_a_step, true) {
            return;
        }
        let has_peers = state.job.node_count > 1 && matches!(state.gpus, Gpus::Allocated(_));
        if state.runs_imex || (has_peers && is_installed()) {
            self.check = Check::begin(&state.job.env, config.imex.wait);
        }
    }

    fn holds_prolog(&self) -> bool {
        self.switching.is_some()
    }

    /// The service stops while the last reading is taken, so that both have all of the time.
    fn on_end(
        &mut self,
        WatchContext { config, state, waker, .. }: &mut WatchContext,
        deadline: Instant,
    ) {
        if !state.runs_imex {
            return;
        }
        let (config, id, starting) = ((*config).clone(), state.job.id(), self.switching.take());
        self.switching = Some(waker.spawn(move || {
            let started = starting.is_none_or(|task| task.wait() == Some(true));
            let stopped =
                imex::set(&config, None, deadline.saturating_duration_since(Instant::now()));
            log::or_log(id, "stop IMEX", stopped).is_some() && started
        }));
    }

    fn before_release(
        &mut self,
        context: &mut WatchContext,
        usage: &mut NodeUsage,
        deadline: Instant,
    ) {
        let state = &mut *context.state;
        let stopped = self.switching.take().map(|task| task.wait_until(deadline + KILL_TIME));
        if stopped.is_some_and(|stopped| stopped != Some(true)) {
            state.imex_failed_at.get_or_insert(state.clock.now().secs());
        }
        self.add_faults(state, usage);
    }
}

impl Imex {
    fn add_faults(&self, state: &State, usage: &mut NodeUsage) {
        // Nodes without NVLink between them have the programs too, and no use for the service.
        let mut fabrics = usage.node.per_gpu.iter().filter_map(|gpu| gpu.fabric.as_ref());
        let is_needed = state.runs_imex || fabrics.any(|fabric| fabric.cluster.is_some());
        let check = self.check.as_ref().filter(|_| is_needed);
        let lacks_channel = check.is_some()
            && state.job.node_count > 1
            && !gpuacct_gpu::nvidia::imex::has_channel();
        let found = [
            (FaultKind::ImexDown, check.and_then(Check::down_since)),
            (
                FaultKind::ImexNoChannel,
                state.began.filter(|_| lacks_channel).map(|began| began.secs()),
            ),
            (FaultKind::ImexFailed, state.imex_failed_at),
        ];
        usage.faults.extend(found.into_iter().filter_map(|(kind, time)| {
            Some(Fault::of_node(Blame::Unclear, kind, time?, state.job.env.node.clone()))
        }));
    }
}
