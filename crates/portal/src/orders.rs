//! The only two things that a visitor can have the portal ask of Slurm: a script, and a snooze.
//!
//! Each is done for one job at a time and once a second at most, however many visitors ask.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use gpuacct_advice::format::duration;
use gpuacct_idle::snooze::{self, Snoozed};
use gpuacct_record::Job;
use gpuacct_slurm::{Error, queue, submission};

use crate::cluster::Cluster;
use crate::error::Refusal;
use crate::site::{Site, now};
use crate::store::stored::Stored;

const PACE: Duration = Duration::from_secs(1);
const LONGEST_LINE: usize = 3;
const GAP_LASTS: Duration = Duration::from_secs(60);
const LIMIT: Duration = Duration::from_secs(10);
/// Scripts often hold secrets, so they stay in memory only.
const KEPT_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Orders {
    script_gate: Gate,
    snooze_gate: Gate,
    /// The key has the job's key, and whether it is in the queue.
    scripts: Mutex<HashMap<(i64, bool), Arc<Submission>>>,
}

pub struct Submission {
    pub submit_line: Option<String>,
    pub script: Option<String>,
    asked: Instant,
}

impl Submission {
    /// What is missing may only not have reached slurmdbd yet.
    fn still_holds(&self) -> bool {
        (self.script.is_some() && self.submit_line.is_some()) || self.asked.elapsed() < GAP_LASTS
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.submit_line.iter().chain(&self.script).map(String::len).sum::<usize>()
    }
}

#[derive(Default)]
struct Gate {
    last: Mutex<Option<Instant>>,
    /// Each visitor has one place in this line, so that none can keep the others out.
    line: Mutex<HashSet<String>>,
}

impl Gate {
    fn pass<T>(
        &self,
        visitor: &str,
        ask: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut line = lock(&self.line);
        if line.len() >= LONGEST_LINE || !line.insert(visitor.to_owned()) {
            let wait = "The portal is asking Slurm about other jobs. Try again in a moment.";
            return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, wait.to_owned()));
        }
        drop(line);
        let mut last = lock(&self.last);
        std::thread::sleep(last.map_or(Duration::ZERO, |last| PACE.saturating_sub(last.elapsed())));
        *last = Some(Instant::now());
        let outcome = ask();
        lock(&self.line).remove(visitor);
        outcome
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn no_answer(error: Error) -> Refusal {
    Refusal::failed("Slurm did not do that", error)
}

impl Orders {
    pub fn submission(
        &self,
        site: &Site,
        cluster: &Cluster,
        visitor: &str,
        stored: &Stored,
    ) -> Result<Arc<Submission>, Refusal> {
        let key = (stored.key(), stored.queue.is_some());
        if let Some(known) = lock(&self.scripts).get(&key).filter(|known| known.still_holds()) {
            return Ok(known.clone());
        }
        let found = Arc::new(self.script_gate.pass(visitor, || {
            ask_for_submission(|program| cluster.slurm(site, program), stored)
        })?);
        let mut kept = lock(&self.scripts);
        if kept.values().map(|known| known.bytes()).sum::<usize>() > KEPT_BYTES {
            kept.clear();
        }
        kept.insert(key, found.clone());
        Ok(found)
    }

    /// A length of 0 ends a snooze.
    pub fn snooze(
        &self,
        site: &Site,
        visitor: &str,
        job: &Job,
        secs: u64,
    ) -> Result<Option<Snoozed>, Refusal> {
        self.snooze_gate.pass(visitor, || set_snooze(site, job, secs))
    }
}

fn ask_for_submission(
    slurm: impl Fn(&str) -> Command,
    Stored { job, .. }: &Stored,
) -> Result<Submission, Refusal> {
    // sacct doesn't take a range of waiting tasks.
    let id = job.printed_id.as_deref().and_then(|id| id.split("_[").next()).unwrap_or_default();
    let mut script =
        submission::stored_script(slurm("sacct"), job, id, LIMIT).map_err(no_answer)?;
    if script.is_none() && job.end.is_none() && as_it_is_now(slurm("squeue"), job)?.is_some() {
        script = submission::queued_script(slurm("scontrol"), job, LIMIT).ok();
    }
    let submit_line = submission::submit_line(slurm("sacct"), job, id, LIMIT).map_err(no_answer)?;
    Ok(Submission { submit_line, script, asked: Instant::now() })
}

fn set_snooze(site: &Site, job: &Job, secs: u64) -> Result<Option<Snoozed>, Refusal> {
    let not_running =
        || Refusal(StatusCode::CONFLICT, "Only a running job can be snoozed.".to_owned());
    let queued = as_it_is_now(site.slurm("squeue"), job)?
        .filter(Job::holds_nodes)
        .ok_or_else(not_running)?;
    let cap = snooze::cap_secs(&queued, &site.config());
    let cap = cap.ok_or_else(|| Refusal::bad("This site neither warns nor cancels this job."))?;
    if cap < secs {
        return Err(Refusal::bad(format_args!(
            "This site allows a snooze of {} at most for this job.",
            duration(cap)
        )));
    }
    snooze::set(|program| site.slurm(program), &queued, now(), secs).map_err(|error| match error {
        snooze::Error::Slurm(error) => no_answer(error),
        refusal => Refusal(StatusCode::CONFLICT, format!("Not snoozed: {refusal}.")),
    })
}

/// The portal's own list may be old, and the id may be another job's by now.
fn as_it_is_now(squeue: Command, job: &Job) -> Result<Option<Job>, Refusal> {
    let known =
        queue::list_all(squeue, &[format!("--jobs={}", job.id)], LIMIT).map_err(no_answer)?;
    let is_it = |now: &Job| (now.id, &now.user, now.submit) == (job.id, &job.user, job.submit);
    Ok(known.into_iter().find(is_it))
}
