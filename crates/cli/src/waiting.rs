//! Waits for jobs to end, and for their records to reach slurmdbd.

use std::thread;
use std::time::{Duration, Instant};

use gpuacct_config::Config;
use gpuacct_record::{Run, Source, State};

use crate::error::Error;
use crate::origin::Found;

/// A record can wait KillWait + 30 s for a node, and then for slurmdbd.
const RECORD_WAIT: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Asks until nothing more is to come. Without a `limit`, a job may take as long as it takes.
/// Returns whether the wait ran out.
pub fn for_records(
    limit: Option<Duration>,
    config: &Config,
    ask: impl Fn() -> Result<Found, Error>,
) -> Result<bool, Error> {
    let (began, mut under_way_at) = (Instant::now(), Instant::now());
    loop {
        let found = ask();
        let runs =
            || found.iter().flat_map(|found| found.jobs.iter().flatten()).map(|job| &job.run);
        // sacct may not have heard of a new job yet, and slurmdbd may be restarting.
        let is_listed = match &found {
            Ok(found) => found.missing.is_empty(),
            Err(Error::Sacct(gpuacct_slurm::Error::Failed { .. })) => false,
            Err(_) => return found.map(|_| false),
        };
        let is_under_way = runs().any(is_under_way);
        if is_under_way {
            under_way_at = Instant::now();
        }
        let is_done = is_listed && !is_under_way && !runs().any(|run| awaits_record(run, config));
        let deadline = limit.map_or(under_way_at + RECORD_WAIT, |limit| began + limit);
        let left = deadline.saturating_duration_since(Instant::now());
        if is_done || left.is_zero() {
            return found.map(|_| !is_done);
        }
        let waited = if is_under_way { began.elapsed() } else { under_way_at.elapsed() };
        thread::sleep((waited / 4).clamp(FIRST_PAUSE, LONGEST_PAUSE).min(left));
    }
}

fn is_under_way(run: &Run) -> bool {
    run.job.is(State::Pending) || run.job.holds_nodes()
}

fn awaits_record(run: &Run, config: &Config) -> bool {
    let Config { enabled, trial, gpu_jobs_only, partitions, .. } = config;
    let is_measured = *enabled
        && !trial
        && (!gpu_jobs_only || run.may_have_gpus())
        && (partitions.is_empty()
            || run.job.partition.iter().all(|name| partitions.contains(name)));
    // An attempt that ended long ago has all the record that it will get.
    let now = gpuacct_os::clock::epoch_secs();
    let is_recent = run.job.end.is_none_or(|end| end.abs_diff(now) <= 3 * RECORD_WAIT.as_secs());
    is_measured
        && is_recent
        && run.has_started()
        && !run.job.is(State::Resizing)
        && matches!(run.source, Source::None | Source::Foreign)
}
