//! `gpuacct runs`

use std::io::Write;

use clap::Args;
use gpuacct_views::runs::Runs;

use crate::error::Error;
use crate::selection::Reading;
use crate::site::Site;
use crate::tables;

#[derive(Args)]
#[group(id = "runs")]
#[command(mut_arg("starttime", |arg| arg.help("Jobs since then, such as 2026-03-14 [default: 30 days ago; all of a file]")))]
#[command(mut_arg("truncate", |arg| arg.hide(true)), mut_arg("whole_jobs", |arg| arg.hide(true)))]
pub struct Options {
    /// A row for each job of each run
    #[arg(long)]
    each_job: bool,
    #[command(flatten)]
    table: tables::Options,
}

pub fn run(mut options: Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    options.table.selection.look_back_days(30);
    let (Options { each_job, table }, mut runs) = (options, Runs::default());
    table.check(runs.table(each_job))?;
    table
        .selection
        .each_whole(site, Reading::default(), |job| runs.add(&job, &site.config.advice))?;
    let if_empty = format!(
        "No GPU job {} has iterations, the label `run` or several attempts.",
        table.selection.period()
    );
    table.print(runs.table(each_job), &if_empty, site, out)
}
