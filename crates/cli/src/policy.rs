//! `gpuacct policy`

use std::io::Write;

use clap::Args;
use gpuacct_config::Idle;
use gpuacct_views::policy::Replay;

use crate::error::Error;
use crate::output::Terminal;
use crate::selection::Reading;
use crate::site::Site;
use crate::tables;

#[derive(Args)]
#[group(id = "policy")]
pub struct Options {
    /// Warn after so many seconds [default: idle.warn_secs]
    #[arg(long, value_name = "SECS", value_parser = clap::value_parser!(u64).range(1..=Idle::MAX_SECS))]
    warn_secs: Option<u64>,
    /// Cancel after so many seconds in all [default: idle.cancel_secs]
    #[arg(long, value_name = "SECS", value_parser = clap::value_parser!(u64).range(1..=Idle::MAX_SECS))]
    cancel_secs: Option<u64>,
    /// Cancel hung jobs too
    #[arg(long)]
    cancel_hung: bool,
    #[command(flatten)]
    table: tables::Options,
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let tables::Options { selection, order, format, layout } = &options.table;
    let mut idle = site.config.idle.clone();
    idle.warn_secs = options.warn_secs.or(idle.warn_secs);
    idle.cancel_secs = options.cancel_secs.or(idle.cancel_secs);
    idle.cancel_hung |= options.cancel_hung;
    if !site.has_read("idle") {
        return Err(Error::BadSettings("idle"));
    } else if idle.cancels_without_notice() {
        return Err(Error::NoNotice);
    } else if idle.all_terms().is_empty() {
        return Err(Error::NoPolicy);
    }
    options.table.check(Replay::new(idle.clone()).table())?;
    let mut replay = Replay::new(idle);
    // A cancellation can't be split, so a job counts in the period in which it ended.
    let last_end = if selection.cuts_sums() { selection.bounds(site)?.end } else { i64::MAX };
    selection.each_whole(site, Reading { is_everyones: true, ..Reading::default() }, |job| {
        if job.run.job.end < Some(last_end) {
            replay.add(&job, &site.config.advice);
        }
    })?;
    if replay.lacks_qos() {
        return Err(Error::ExclusionNeeds("QOS"));
    }
    if !layout.is_for_scripts(*format) {
        let terminal = Terminal::of_stdout();
        replay
            .headline()
            .iter()
            .try_for_each(|line| writeln!(out, "{}", terminal.wrap(line, 0)))?;
        writeln!(out)?;
    }
    let if_empty = format!("No job {} stood idle for long enough.", selection.period());
    layout.print(*format, order.apply(replay.table(), 0)?, &if_empty, &site.zone, out)
}
