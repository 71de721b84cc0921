//! Fetches a running job's figures from its watchers: on this node directly, and on others through
//! a step that overlaps the job's own.

use std::io::Write;

use gpuacct_protocol::live::{self, SoFar};
use gpuacct_record::{JobId, Run, State};
use gpuacct_slurm::hostlist;
use gpuacct_views::Judged;
use nix::unistd::{User, getuid};

use crate::error::{Error, say};
use crate::origin::Origin;
use crate::overlap;
use crate::site::Site;

/// Fetches the figures of the running components or tasks of a job.
pub fn of_job(site: &Site, origin: &Origin, id: &str) -> Result<Vec<Judged>, Error> {
    let mut runs: Vec<_> = origin.one_job(site, id)?.into_iter().map(|job| job.run).collect();
    runs.retain(|run| run.job.is(State::Running));
    match runs.as_slice() {
        [] => Err(Error::NotRunning(id.to_owned())),
        [first, _, ..] if first.job.array_task.is_some() => Err(Error::WholeArray(first.id())),
        _ => {
            runs.into_iter().map(|run| Ok(Judged::new(so_far(site, run)?, &site.config))).collect()
        }
    }
}

pub fn on_this_node(site: &Site) -> Result<Vec<Judged>, Error> {
    // Other users' watchers refuse, as they should.
    let missed = |job, error| {
        getuid().is_root().then(|| say(format_args!("job {job} gave no answer: {error}")))
    };
    let parts = live::jobs()
        .into_iter()
        .filter_map(|job| live::ask(job).map_err(|error| missed(job, error)).ok());
    let jobs: Vec<_> = parts
        .filter_map(|part| part.alone(None))
        .map(|run| Judged::new(run, &site.config))
        .collect();
    if jobs.is_empty() { Err(Error::NoJobHere { own: !getuid().is_root() }) } else { Ok(jobs) }
}

fn so_far(site: &Site, run: Run) -> Result<Run, Error> {
    let id = run.id();
    let own_name = User::from_uid(getuid()).ok().flatten().map(|user| user.name);
    let is_owner = own_name.as_ref() == Some(&run.job.user);
    let merge = |parts: Vec<SoFar>, job| {
        let names = hostlist::expand(&parts.first()?.node_list).ok()?;
        SoFar::merge(parts, &names, Some(job))
    };
    let found = match live::ask(run.job.id) {
        Ok(part) if part.node == part.node_list => merge(vec![part], run.job),
        _ if is_owner => merge(overlap::ask_all_nodes(site, &run.job, &["live-part"])?, run.job),
        Ok(part) => {
            say(format_args!("these are the figures of {} alone", part.node));
            part.alone(Some(run.job))
        }
        Err(_) => {
            return Err(Error::NotYours { id, owner: run.job.user });
        }
    };
    found.ok_or(Error::NotWatched(id))
}

/// Prints this node's figures. The step runs this on each node.
pub fn print_part(job: u32, out: &mut impl Write) -> Result<(), Error> {
    let part = live::ask(JobId(job))?;
    overlap::answer(&part.node, &part, out)
}
