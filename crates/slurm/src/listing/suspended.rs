//! Asks for how long jobs ran in a period. Only slurmdbd knows when each was suspended.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::{Job, Period};

use super::query::at_epoch;
use crate::Error;

/// Gives the seconds of each job, where sacct tells them. The jobs must have run in the period.
pub fn ran_secs_in(
    mut sacct: Command,
    jobs: &[&Job],
    period: Period,
    limit: Duration,
) -> Result<Vec<Option<u64>>, Error> {
    let list = |name: fn(&Job) -> String| {
        Vec::from_iter(std::collections::BTreeSet::from_iter(jobs.iter().map(|job| name(job))))
            .join(",")
    };
    let first_start = jobs.iter().filter_map(|job| job.start).min().unwrap_or(period.start);
    let end = if period.end == i64::MAX { "now".to_owned() } else { at_epoch(period.end) };
    sacct.args([
        "--duplicates",
        "--allocations",
        "--allusers",
        "--noheader",
        "--parsable2",
        "--truncate",
    ]);
    sacct.args([
        format!("--jobs={}", list(Job::label)),
        format!("--clusters={}", list(|job| job.cluster.clone())),
    ]);
    sacct.args([
        format!("--starttime={}", at_epoch(period.start.max(first_start))),
        format!("--endtime={end}"),
    ]);
    sacct.env("SLURM_TIME_FORMAT", "%s").arg("--format=Cluster,JobIDRaw,Submit,ElapsedRaw");
    let listing = child::run(&mut sacct, &[], limit)?;
    let listing = String::from_utf8_lossy(&listing);
    let rows: BTreeMap<_, _> = listing.lines().filter_map(|line| line.rsplit_once('|')).collect();
    let secs = |job: &&Job| {
        rows.get(format!("{}|{}|{}", job.cluster, job.id, job.submit?).as_str())?.parse().ok()
    };
    Ok(jobs.iter().map(secs).collect())
}
