//! Sees to it that the relays get this node's figures. Whichever of its watchers is first sends all.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use gpuacct_config::RelaySettings;
use gpuacct_os::background::BackgroundTask;
use gpuacct_os::clock::uptime;
use gpuacct_os::{files, log, paths};
use gpuacct_slurm::{LocalJob, cluster, conf};

use crate::job::Gpus;
use crate::readings::{self, TellTask};
use crate::watch::observer::{Observer, WatchContext};

/// A job that ends sooner than this costs nothing.
const FIRST_LOOK: Duration = Duration::from_secs(3);
/// This file has the uptime of the node's last report.
const STAMP: &str = "reported";

#[derive(Default)]
pub struct Reporter {
    due: Option<Instant>,
    period: Option<Duration>,
    task: Option<BackgroundTask<Duration>>,
}

impl Observer for Reporter {
    fn on_start(&mut self, WatchContext { config, state, .. }: &mut WatchContext) {
        let is_wanted = !config.relay.hosts.is_empty() && matches!(state.gpus, Gpus::Allocated(_));
        self.due = is_wanted.then(|| Instant::now() + FIRST_LOOK);
    }

    fn attend(&mut self, WatchContext { config, state, waker, .. }: &mut WatchContext) {
        if let Some(period) = BackgroundTask::take_result(&mut self.task) {
            self.period = Some(period);
            self.due = Some(Instant::now() + until_turn(&state.job.env.node, period));
        }
        if self.due.take_if(|due| *due <= Instant::now()).is_some() {
            let (job, relay, period) = (state.job.clone(), config.relay.clone(), self.period);
            self.task = Some(waker.spawn(move || report(job, relay, period)));
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.due
    }
}

/// Returns the period. The first call only works that out, unless the job is small.
fn report(job: LocalJob, relay: RelaySettings, known: Option<Duration>) -> Duration {
    let period = known.unwrap_or_else(|| relay.period(cluster::gpu_nodes(&conf::of_job(&job.env))));
    // The nodes of a large job would all report in one moment.
    let is_turn = known.is_some() || u64::from(job.node_count) <= relay.reports_per_sec;
    if is_turn && claim(period) {
        let request =
            TellTask { slurm: job.slurm, node: job.env.node, relays: relay.hosts, period };
        if let Err(error) = readings::send(&request) {
            log::once("relay", format_args!("can't send this node's figures to a relay: {error}"));
        }
    }
    period
}

/// Returns false if another watcher has just reported.
fn claim(period: Duration) -> bool {
    let now_ms = uptime().as_millis();
    let claimed = files::edit(&paths::in_run(STAMP), |last| {
        let is_due =
            last.parse().ok().is_none_or(|ms: u128| now_ms.abs_diff(ms) >= period.as_millis() / 2);
        (is_due.then(|| now_ms.to_string()), is_due)
    });
    claimed.unwrap_or(false)
}

/// Each node has its own moment in the period, so that the reports come evenly.
fn until_turn(node: &str, period: Duration) -> Duration {
    let mut hasher = DefaultHasher::new();
    node.hash(&mut hasher);
    let phase_ms = (uptime().as_millis() + u128::from(hasher.finish())) % period.as_millis();
    period - Duration::from_millis(phase_ms as u64)
}
