//! `gpuacct html`

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use gpuacct_views::pages::{SitePage, job_page, marked_as_anonymized};
use gpuacct_views::{Anonymizer, Judged};

use crate::error::{Error, at};
use crate::selection::{Selection, Whose, job_id};
use crate::site::Site;
use crate::{running, show};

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
    #[command(flatten)]
    selection: Selection,
}

pub fn run(options: Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { job, output, anonymize, selection } = options;
    if output.is_none() && std::io::stdout().is_terminal() {
        return Err(Error::PageOnTerminal);
    }
    let mut anonymizer = anonymize.then(Anonymizer::default);
    let mut public = |job: Judged| match &mut anonymizer {
        Some(anonymizer) => Judged { run: anonymizer.apply(job.run), ..job },
        None => job,
    };
    let mut named = job.as_ref().map(|id| selection.origin.one_job(site, id)).transpose()?;
    running::fill_in(named.iter_mut().flatten(), &selection.origin, site);
    let page = match named {
        Some(jobs) if !show::is_array(&jobs) => {
            job_page(&jobs.into_iter().map(public).collect::<Vec<_>>(), &site.config, &site.zone)
        }
        array => {
            let mut page = SitePage::new(&site.config, site.zone.clone());
            let (mut jobs, mut command) = (0, None);
            let add = |job: Judged| {
                let job = public(job);
                page.add(&job);
                jobs += 1;
                command = job.run.record.gpuacct.command.then_some(job);
            };
            match array {
                Some(tasks) => tasks.into_iter().for_each(add),
                None => selection.each(site, Whose::Everyones, add)?,
            }
            if page.has_too_many_nodes() {
                return Err(Error::TooManyNodes);
            }
            let subjects =
                [selection.who.accounts, selection.who.users, Vec::from_iter(job)].concat();
            if let Some(command) = command.filter(|_| jobs == 1) {
                job_page(&[command], &site.config, &site.zone)
            } else if subjects.is_empty() || anonymize {
                page.finish("GPU use")
            } else {
                page.finish(&format!("GPU use of {}", subjects.join(", ")))
            }
        }
    };
    let page = if anonymize { marked_as_anonymized(&page) } else { page };
    match output.filter(|path| path.as_os_str() != "-") {
        Some(path) => std::fs::write(&path, page).map_err(at(&path)),
        None => Ok(out.write_all(page.as_bytes())?),
    }
}
