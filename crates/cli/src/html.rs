//! `gpuacct html`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use gpuacct_views::demand::Demand;
use gpuacct_views::pages::{SitePage, job_page, marked_as_anonymized};
use gpuacct_views::{Anonymizer, Frame, Judged};

use crate::clusters::Sight;
use crate::error::{Error, at};
use crate::framing::{self, Framing, When};
use crate::selection::{Selection, job_id};
use crate::site::Site;
use crate::{demand, running, show};

#[derive(Args)]
pub struct Options {
    /// One job, such as 123 or 123_4. Without it, the page reviews all the jobs that are selected
    #[arg(value_parser = job_id, conflicts_with = "jobs")]
    job: Option<String>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave out every name, id and label, for a public page
    #[arg(long)]
    anonymize: bool,
    /// Leave out users and their jobs, and keep the accounts, as for a board
    #[arg(long, conflicts_with_all = ["job", "users", "me"])]
    no_users: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    framing: Framing,
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { job, output, anonymize, selection, .. } = options;
    if output.is_none() && std::io::stdout().is_terminal() {
        return Err(Error::PageOnTerminal);
    }
    let mut anonymizer = anonymize.then(Anonymizer::default);
    let mut named = job.as_ref().map(|id| selection.origin.one_job(site, id)).transpose()?;
    running::fill_in(named.iter_mut().flatten(), &selection.origin, site);
    let page = match named {
        Some(jobs) if !show::is_array(&jobs) => {
            let public = |job| anonymized(&job, &mut anonymizer).unwrap_or(job);
            job_page(&jobs.into_iter().map(public).collect::<Vec<_>>(), &site.config, &site.zone)
        }
        tasks => review(options, tasks, anonymizer, site)?,
    };
    write(&if *anonymize { marked_as_anonymized(&page) } else { page }, output.as_deref(), out)
}

fn anonymized(job: &Judged, anonymizer: &mut Option<Anonymizer>) -> Option<Judged> {
    Some(Judged { run: anonymizer.as_mut()?.apply(job.run.clone()), ..job.clone() })
}

/// Reviews an array's tasks, or else the jobs that are selected.
fn review(
    options: &Options,
    tasks: Option<Vec<Judged>>,
    mut anonymizer: Option<Anonymizer>,
    site: &Site,
) -> Result<String, Error> {
    let Options { job, anonymize, no_users, selection, framing, .. } = options;
    let mut page = SitePage::new(&site.config, !no_users, site.zone.clone());
    if *anonymize {
        page.leave_out_runs();
    }
    let sight = if tasks.is_none() { Sight::of(&selection.origin, site) } else { Sight::default() };
    let has_all_jobs =
        tasks.is_none() && selection.is_of_all_jobs() && sight.only_accounts.is_none();
    let mut demand = has_all_jobs.then(Demand::default);
    let (mut jobs, mut command) = (0, None);
    let mut add = |when, job: &Judged| match when {
        When::Any => demand.iter_mut().for_each(|demand| demand.add(job, &site.config.advice)),
        When::Before => page.add_earlier(job),
        When::Now => {
            let public = anonymized(job, &mut anonymizer);
            let job = public.as_ref().unwrap_or(job);
            page.add(job);
            jobs += 1;
            command = job.run.record.gpuacct.command.then(|| job.clone());
        }
    };
    let mut frame = match tasks {
        Some(tasks) => {
            tasks.iter().for_each(|task| add(When::Now, task));
            let (period, why) = (tasks.iter().fold(None, framing::widened), "this is one array");
            Frame {
                period,
                before: Err(why),
                gpus: Err(why.to_owned()),
                ..Frame::new(&site.config.rates, site.zone.clone())
            }
        }
        None => framing.read(selection, site, true, add)?,
    };
    if page.has_too_many_nodes() {
        return Err(Error::TooManyNodes);
    } else if let Some(command) = command.filter(|_| jobs == 1 && !no_users) {
        return Ok(job_page(&[command], &site.config, &site.zone));
    }
    frame.doubts = frame.period.map(|period| sight.doubts(period)).unwrap_or_default();
    if *anonymize && selection.origin.from.is_none() {
        // Slurm's own words may name a host.
        frame.gpus = frame.gpus.map_err(|_| "sinfo did not tell it".to_owned());
    }
    let gpus = frame.gpus.as_ref().ok().copied();
    let mut demand = demand
        .zip(frame.period)
        .map(|(demand, period)| demand::table(&demand, period, &selection.origin, gpus, &[], site));
    demand
        .iter_mut()
        .zip(&mut anonymizer)
        .for_each(|(table, anonymizer)| anonymizer.apply_to_places(table));
    let subjects = [&selection.who.accounts[..], &selection.who.users, job.as_slice()].concat();
    let title = if subjects.is_empty() || *anonymize {
        "GPU use".to_owned()
    } else {
        format!("GPU use of {}", subjects.join(", "))
    };
    Ok(page.finish(&title, &frame, demand))
}

pub fn write(page: &str, path: Option<&Path>, out: &mut impl Write) -> Result<(), Error> {
    match path.filter(|path| path.as_os_str() != "-") {
        Some(path) => std::fs::write(path, page).map_err(at(path)),
        None => Ok(out.write_all(page.as_bytes())?),
    }
}
