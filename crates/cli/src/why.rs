//! `gpuacct why`. All of it runs as the job's owner, and asks nothing of root.

use std::io::Write;
use std::time::Duration;

use clap::Args;
use gpuacct_os::processes::Process;
use gpuacct_record::{Job, JobId, State};
use gpuacct_slurm::process::{self, JobName};
use gpuacct_slurm::{HookEnv, cgroup, queue, steps};
use gpuacct_stacks::{PYTHON_READER, Whereabouts, look};
use nix::unistd::getuid;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::overlap;
use crate::selection::job_id;
use crate::site::Site;

const LIMIT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Options {
    /// A running job of yours, such as 123 or 123_4. This uses up one of its step ids
    #[arg(value_parser = job_id)]
    job: String,
    /// Also every process, with its whole Python stack and its threads' states
    #[arg(long)]
    all: bool,
}

/// One node's answer.
#[derive(Serialize, Deserialize)]
struct Part {
    whereabouts: Whereabouts,
    in_full: Vec<String>,
}

pub fn run(
    Options { job: id, all }: &Options,
    site: &Site,
    out: &mut impl Write,
) -> Result<(), Error> {
    if !site.config.stacks {
        return Err(Error::StacksAreOff);
    }
    let words = [&["why-part"][..], if *all { &["--all"] } else { &[] }].concat();
    let (mut whereabouts, mut in_full) = (Whereabouts::default(), Vec::new());
    for job in components(id, site)? {
        let parts: Vec<Part> = overlap::ask_all_nodes(site, &job, &words)?;
        whereabouts.silent_nodes += job.nodes.unwrap_or(1).saturating_sub(parts.len() as u64);
        for part in parts {
            whereabouts.add(part.whereabouts);
            in_full.extend(part.in_full);
        }
    }
    let mut lines = whereabouts.lines(false);
    if lines.is_empty() {
        lines = match whereabouts.silent_nodes {
            0 => vec![format!("No process of job {id} is running.")],
            _ => return Err(Error::NoNodeAnswered(id.clone())),
        };
    }
    Ok(lines.iter().chain(&in_full).try_for_each(|line| writeln!(out, "{line}"))?)
}

fn components(id: &str, site: &Site) -> Result<Vec<Job>, Error> {
    let mut jobs = queue::named(site.slurm("squeue"), id, LIMIT).map_err(Error::Slurm)?;
    // Slurm starts no step in a job that is suspended.
    jobs.retain(|job| job.is(State::Running));
    match &jobs[..] {
        [] => Err(Error::NoRunningJob(id.to_owned())),
        [first, ..] if first.uid != Some(getuid().as_raw()) => {
            Err(Error::OnlyForOwner { id: id.to_owned(), owner: first.user.clone() })
        }
        [first, _, ..] if first.array_task.is_some() => Err(Error::WholeArray(first.label())),
        _ => Ok(jobs),
    }
}

/// Prints where this node's processes of the job are. The step runs this on each node.
pub fn print_part(job: u32, all: bool, out: &mut impl Write) -> Result<(), Error> {
    let (node, own) = (std::env::var("SLURMD_NODENAME").unwrap_or_default(), std::process::id());
    let sluid = match cgroup::of_process(own).map(|cgroup| cgroup.job) {
        Some(JobName::Sluid(sluid)) => Some(sluid),
        _ => std::env::var("SLURM_JOB_SLUID").ok(),
    };
    let (env, own_step) = (
        HookEnv { job: JobId(job), sluid, uid: getuid().as_raw(), ..HookEnv::default() },
        steps::of_process(own),
    );
    let is_of_another_step = |found: &Process| steps::of_process(found.pid) != own_step;
    let reader = gpuacct_os::paths::in_libexec(PYTHON_READER)?;
    let seen = look(process::of_owner(&env).filter(is_of_another_step).collect(), &reader);
    let each = seen.iter().filter(|_| all);
    let in_full =
        each.flat_map(|process| [vec![String::new()], process.in_full(&node)].concat()).collect();
    overlap::answer(&node, &Part { whereabouts: Whereabouts::of_node(&node, &seen), in_full }, out)
}
