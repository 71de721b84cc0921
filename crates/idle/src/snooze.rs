//! Snoozes a job, and finds out for how long that really holds.

use std::process::Command;
use std::time::{Duration, Instant};

use gpuacct_config::{Config, Idle, Subject};
use gpuacct_record::Job;
use gpuacct_scan::comment;
use gpuacct_slurm::{orders, queue};
use jiff::Timestamp;

const SQUEUE_LIMIT: Duration = Duration::from_secs(10);
/// The job's first node needs two answers from slurmctld to settle a cancellation.
const RACE_LIMIT: Duration = Duration::from_secs(3);
const RACE_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("job {0} has had all the snoozes that this site allows while its GPUs stay idle")]
    UsedUp(String),
    #[error("job {0} is already being ended, so the snooze may have come too late")]
    TooLate(String),
    #[error("job {0} ended before the snooze could hold")]
    Ended(String),
    #[error(transparent)]
    Slurm(#[from] gpuacct_slurm::Error),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Snoozed {
    /// The job is neither warned nor cancelled before this epoch second.
    pub until: i64,
    /// That is sooner than was asked for, because the site's cap is reached then.
    pub is_cut_short: bool,
}

impl Snoozed {
    /// Gives the words that follow the time of its end.
    pub fn why(self) -> &'static str {
        if self.is_cut_short { ", when it reaches this site's cap" } else { "" }
    }
}

/// Reads a snooze's length as a user typed it.
pub fn secs(text: &str) -> Result<u64, &'static str> {
    let secs = comment::parse_secs(text).ok_or("write it as 2h, 90m, 1h30m or 02:00:00")?;
    if secs <= Idle::MAX_SECS { Ok(secs) } else { Err("no site allows more than 30 days") }
}

/// Gives the longest snooze that the site allows the job. There is none without a policy for it.
pub fn cap_secs(job: &Job, config: &Config) -> Option<u64> {
    let subject = Subject::of(&job.user, [&job.account, &job.partition, &job.qos]);
    Some(config.idle.terms_for(&subject)?.max_snooze_secs)
}

/// Snoozes the job for so long from now. A length of 0 ends a snooze, and gives `None`. `slurm` makes
/// one of Slurm's commands, so Slurm decides whether the caller may do this.
pub fn set(
    slurm: impl Fn(&str) -> Command,
    job: &Job,
    now: i64,
    secs: u64,
) -> Result<Option<Snoozed>, Error> {
    let end = now.saturating_add_unsigned(secs);
    let until = Timestamp::from_second(end).ok().filter(|_| secs > 0);
    let snoozes_end = |job: &Job| job.countdown()?.snoozes_end;
    if until.is_some() && snoozes_end(job).is_some_and(|last| last <= now) {
        return Err(Error::UsedUp(job.shown_id()));
    }
    orders::set_comment(slurm("scontrol"), job, &comment::with_snooze(&job.comment, until))?;
    if until.is_none() {
        return Ok(None);
    }
    let last = snoozes_end(&await_no_ending(&slurm, job)?).unwrap_or(end);
    Ok(Some(Snoozed { until: end.min(last), is_cut_short: last < end }))
}

/// The job's first node shows that it is ending the job, and then looks for a snooze once more. So
/// if no ending is shown after the snooze was set, that snooze holds.
fn await_no_ending(slurm: impl Fn(&str) -> Command, job: &Job) -> Result<Job, Error> {
    let (choice, deadline) = ([format!("--jobs={}", job.id)], Instant::now() + RACE_LIMIT);
    loop {
        let mut running = queue::list(slurm("squeue"), &choice, SQUEUE_LIMIT)?.into_iter();
        match running.find(|now| (now.id, now.restarts) == (job.id, job.restarts)) {
            None => return Err(Error::Ended(job.shown_id())),
            Some(now) if now.countdown().is_none_or(|shown| !shown.is_ending) => return Ok(now),
            Some(_) if Instant::now() >= deadline => return Err(Error::TooLate(job.shown_id())),
            Some(_) => std::thread::sleep(RACE_PAUSE),
        }
    }
}
