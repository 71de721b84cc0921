//! `gpuacct snooze`. It only changes the job's comment, as the caller, so Slurm decides who may.

use std::io::Write;
use std::time::Duration;

use clap::Args;
use gpuacct_advice::format::{self, duration};
use gpuacct_idle::snooze::{self, cap_secs, secs};
use gpuacct_slurm::queue;

use crate::error::{Error, say};
use crate::selection::job_id;
use crate::site::Site;

const LIMIT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Options {
    /// A running job, such as 123 or 123_4. An array's id means all its running tasks
    #[arg(value_parser = job_id)]
    job: String,
    /// For how long from now, such as 2h, 90m or 02:00:00; `off` ends a snooze
    #[arg(value_parser = secs)]
    time: u64,
}

pub fn run(
    Options { job: id, time: secs }: &Options,
    site: &Site,
    out: &mut impl Write,
) -> Result<(), Error> {
    let jobs = queue::named(site.slurm("squeue"), id, LIMIT).map_err(Error::Slurm)?;
    if jobs.is_empty() {
        return Err(Error::NothingToSnooze(id.clone()));
    }
    let caps: Vec<_> = jobs.iter().filter_map(|job| cap_secs(job, &site.config)).collect();
    match caps.iter().max() {
        Some(cap) if cap < secs => return Err(Error::SnoozeTooLong(duration(*cap))),
        None => say("as far as this host knows, the site neither warns nor cancels this job"),
        Some(_) => {}
    }
    let now = site.now.timestamp().as_second();
    // One task that can't be snoozed must not keep the others from it.
    let (mut refusals, mut has_room) = (Vec::new(), false);
    for job in &jobs {
        match snooze::set(|program| site.slurm(program), job, now, *secs) {
            Ok(Some(snoozed)) => {
                let time = format::or_unknown(format::time(snoozed.until, &site.zone));
                writeln!(out, "Job {} is snoozed until {time}{}.", job.shown_id(), snoozed.why())?;
                has_room |= !snoozed.is_cut_short;
            }
            Ok(None) => writeln!(out, "Job {} is no longer snoozed.", job.shown_id())?,
            Err(snooze::Error::Slurm(error)) => return Err(Error::Slurm(error)),
            Err(refusal) => refusals.push(refusal),
        }
    }
    if let Some(cap) = caps.iter().max().filter(|_| has_room) {
        writeln!(
            out,
            "While its GPUs stay idle, all snoozes together give it {} more at most.",
            duration(*cap)
        )?;
    }
    let last = refusals.pop();
    refusals.iter().for_each(say);
    last.map_or(Ok(()), |refusal| Err(Error::Snooze(refusal)))
}
