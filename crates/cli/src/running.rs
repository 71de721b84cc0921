//! The running jobs that the caller may see, with the relay's figures.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use gpuacct_protocol::relay::{Heading, Question};
use gpuacct_record::{Job, JobId, Run, State};
use gpuacct_slurm::queue;
use gpuacct_views::now::Running;
use gpuacct_views::running::{as_reported, join, newest, parts_in};
use gpuacct_views::{Judged, parallel};
use nix::unistd::getuid;

use crate::error::{Error, say};
use crate::origin::Origin;
use crate::relay;
use crate::site::Site;

const SQUEUE_LIMIT: Duration = Duration::from_secs(10);

pub struct Listing {
    pub heading: Heading,
    /// Without squeue's list, the jobs are those that the relay has heard of.
    pub squeue_error: Option<gpuacct_slurm::Error>,
}

/// Passes on each running GPU job that `keeps` accepts.
pub fn each(
    question: &Question,
    site: &Site,
    keeps: impl Fn(&Judged) -> bool + Sync,
    mut take: impl FnMut(Running) + Send,
) -> Result<Listing, Error> {
    let (mut answer, own_uid) = (relay::ask(question, site)?, getuid().as_raw());
    let (has_everyones, accounts) = (answer.heading.has_everyones, answer.heading.accounts.clone());
    let choice = match question.jobs[..] {
        [job] => Some(format!("--jobs={job}")),
        _ => (!has_everyones && accounts.is_empty()).then(|| format!("--user={own_uid}")),
    };
    let (queued, lines) = thread::scope(|scope| {
        let lines = scope.spawn(|| answer.lines());
        (queue::list(site.slurm("squeue"), choice.as_slice(), SQUEUE_LIMIT), lines.join())
    });
    let lines = lines.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let is_shown = |queued: &Job| {
        let is_coordinated = queued.account.as_ref().is_some_and(|name| accounts.contains(name));
        (has_everyones || queued.uid == Some(own_uid) || is_coordinated)
            && (question.jobs.is_empty() || question.jobs.contains(&queued.id))
    };
    let (queued, squeue_error) =
        queued.map_or_else(|error| (Vec::new(), Some(error)), |jobs| (jobs, None));
    let by_id = queued.into_iter().filter(is_shown).map(|queued| (queued.id, queued));
    let unseen = Mutex::new(by_id.collect::<BTreeMap<_, _>>());
    let judge =
        |queued: Job, parts| Some(join(&queued, parts, &site.config)).filter(|now| keeps(&now.job));
    let of_line = |line: String| {
        let parts = parts_in(&line);
        let newest = newest(&parts)?;
        let queued = if squeue_error.is_some() {
            as_reported(newest)
        } else {
            let (mut unseen, id) =
                (unseen.lock().unwrap_or_else(PoisonError::into_inner), newest.so_far.job.id);
            unseen.get(&id).filter(|queued| queued.uid == Some(newest.vitals.uid))?;
            unseen.remove(&id)?
        };
        judge(queued, parts)
    };
    parallel::map_in_order(
        |pass_on| lines.into_iter().for_each(pass_on),
        of_line,
        |now| now.into_iter().for_each(&mut take),
    );
    let unseen = unseen.into_inner().unwrap_or_else(PoisonError::into_inner).into_values();
    unseen
        .filter(|queued| queued.gpus != Some(0))
        .filter_map(|queued| judge(queued, Vec::new()))
        .for_each(take);
    Ok(Listing { heading: answer.heading, squeue_error })
}

/// Gives those of sacct's jobs that are still running their figures so far, where a relay has them.
pub fn fill_in<'a>(jobs: impl IntoIterator<Item = &'a mut Judged>, origin: &Origin, site: &Site) {
    let is_open = |job: &&mut Judged| {
        let is_running = job.run.job.is(State::Running) || job.run.job.is(State::Suspended);
        is_running && !job.run.has_record() && job.run.may_have_gpus()
    };
    let mut open: BTreeMap<JobId, _> =
        jobs.into_iter().filter(is_open).map(|job| (job.run.job.id, job)).collect();
    let is_of_this_cluster = origin.from.is_none() && origin.clusters.is_empty();
    if open.is_empty() || !is_of_this_cluster || site.config.relay.hosts.is_empty() {
        return;
    }
    let question = Question { everyones: false, jobs: open.keys().copied().collect() };
    let mut oldest_ms = None;
    let listed = each(
        &question,
        site,
        |job| job.run.has_record(),
        |now| {
            let Some(row) = open.remove(&now.job.run.job.id) else { return };
            let run = Run::of_record(row.run.job.clone(), now.job.run.record);
            *row = Judged::new(run, &site.config);
            oldest_ms = oldest_ms.max(now.nodes.iter().map(|node| node.age_ms).max());
        },
    );
    match (listed, oldest_ms) {
        (Err(error), _) => say(format_args!("no figures so far: {error}")),
        (Ok(_), Some(ms)) => say(format_args!("the figures so far are {} s old", ms / 1000)),
        (Ok(_), None) => {
            say("the relay has no figures for you yet; it gives them to a job's owner and to staff")
        }
    }
}
