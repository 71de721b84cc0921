//! `gpuacct mig`

use std::io::Write;

use clap::Args;
use gpuacct_views::Frame;
use gpuacct_views::mig::{self, SmallJobs};

use crate::error::{Error, say};
use crate::framing;
use crate::output::{Format, Terminal};
use crate::selection::{Reading, Selection};
use crate::site::Site;

#[derive(Args)]
pub struct Options {
    /// Split enough for every small job to have found an instance [default: free the most GPU time]
    #[arg(long)]
    peak: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { peak, selection, format } = options;
    let bounds = selection.bounds(site)?;
    let (mut small_jobs, mut ran) = (SmallJobs::new(&site.config.advice), None);
    selection.each_whole(
        site,
        Reading { is_everyones: true, ..Reading::default() },
        |mut job| {
            if job.enters(bounds, true) {
                small_jobs.add(&job);
                ran = framing::widened(ran, &job);
            }
        },
    )?;
    small_jobs.note().into_iter().for_each(say);
    let period = framing::ends_filled_in(framing::up_to_now(bounds, selection, site), ran);
    let plans = period.map(|period| small_jobs.plans(period, *peak)).unwrap_or_default();
    if !format.is_for_people() || plans.is_empty() {
        let if_empty = format!(
            "There is nothing to split, since no job {} is known to fit a MIG instance.",
            selection.period()
        );
        return Ok(format.print(&mig::table(&plans), &if_empty, &site.zone, out)?);
    }
    let heading = Frame { period, ..Frame::new(&Default::default(), site.zone.clone()) }.heading();
    let paragraphs = plans.iter().flat_map(|plan| [String::new()].into_iter().chain(plan.lines()));
    let terminal = Terminal::of_stdout();
    let mut lines = heading.into_iter().chain(paragraphs);
    Ok(lines.try_for_each(|line| writeln!(out, "{}", terminal.wrap(&line, 2)))?)
}
