//! A job's IMEX domain from its prolog to its epilog. What goes wrong is a fault in the record.

use std::thread;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_record::{Blame, Fault, FaultKind, NodeUsage};

use super::state::State;
use crate::imex::{self, Check};
use crate::job::Gpus;
use crate::log;

#[derive(Default)]
pub struct ImexWatch {
    has_seen_a_step: bool,
    /// With the time at which it began.
    check: Option<(Check, i64)>,
}

impl ImexWatch {
    pub fn start_service(config: &Config, state: &mut State) {
        if !imex::is_ours_to_start(config, &state.job, &state.gpus) {
            return;
        }
        // Saved first, so that the epilog stops the service even if this process dies.
        state.runs_imex = true;
        state.save();
        let started = imex::set(config, Some(&state.job.env), config.deadlines.prolog * 7 / 8);
        if log::or_log(state.job.id(), "start IMEX", started).is_none() {
            state.imex_failed_at = Some(state.clock.now().secs());
        }
    }

    /// By the first step, the site's own prolog has had its turn too.
    pub fn on_step(&mut self, config: &Config, state: &State) {
        if std::mem::replace(&mut self.has_seen_a_step, true) {
            return;
        }
        let has_peers = state.job.node_count > 1 && matches!(state.gpus, Gpus::Allocated(_));
        if state.runs_imex || (has_peers && imex::is_installed()) {
            self.check = Check::begin(config.imex.wait).zip(Some(state.clock.now().secs()));
        }
    }

    /// Does `meanwhile` beside it, so that both have all of `limit`.
    pub fn stop_service<T>(
        config: &Config,
        state: &mut State,
        limit: Duration,
        meanwhile: impl FnOnce(&State) -> T,
    ) -> T {
        if !state.runs_imex {
            return meanwhile(state);
        }
        let (outcome, stopped) = thread::scope(|scope| {
            let stopping = scope.spawn(|| imex::set(config, None, limit));
            (meanwhile(state), stopping.join().ok())
        });
        if stopped.and_then(|it| log::or_log(state.job.id(), "stop IMEX", it)).is_none() {
            state.imex_failed_at.get_or_insert(state.clock.now().secs());
        }
        outcome
    }

    pub fn add_faults(&self, state: &State, usage: &mut NodeUsage) {
        // Nodes without NVLink between them have the programs too, and no use for the service.
        let mut fabrics = usage.node.per_gpu.iter().filter_map(|gpu| gpu.fabric.as_ref());
        let is_needed = state.runs_imex || fabrics.any(|it| it.cluster.is_some());
        let down_at = self.check.as_ref().filter(|(check, _)| is_needed && check.found_it_down());
        let found = [
            (FaultKind::ImexDown, down_at.map(|(_, time)| *time)),
            (FaultKind::ImexFailed, state.imex_failed_at),
        ];
        usage.faults.extend(found.into_iter().filter_map(|(kind, time)| {
            Some(Fault {
                blame: Blame::Unclear,
                kind,
                time: time?,
                node: state.job.env.node.clone(),
                gpu: None,
                xid: None,
                count: 1,
                shared: false,
            })
        }));
    }
}
