//! `gpuacct statement`

mod grants;
mod printing;
mod reading;

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gpuacct_record::Period;
use gpuacct_slurm::accounts::AccountTree;
use gpuacct_views::calendar::{Dates, day_of};
use gpuacct_views::grants::Balance;
use gpuacct_views::{Frame, groups, pages};
use jiff::civil::Date;

use crate::clusters::Sight;
use crate::error::Error;
use crate::html;
use crate::origin::Origin;
use crate::output::Format;
use crate::selection::Selection;
use crate::site::Site;

/// A dump is taken to begin this long before its first job's end.
const DUMP_SLACK_SECS: i64 = 36 * 3600;

#[derive(Args)]
pub struct Options {
    /// The month, such as 2026-03, or `this` [default: last month]
    #[arg(short, long, value_parser = month, conflicts_with_all = ["starttime", "endtime"])]
    month: Option<Month>,
    /// Another period's start, such as 2026-01-01
    #[arg(short = 'S', long, value_name = "TIME")]
    starttime: Option<String>,
    /// Its end, which is the next period's start [default: now]
    #[arg(short = 'E', long, value_name = "TIME", requires = "starttime")]
    endtime: Option<String>,
    /// These accounts and their sub-accounts [default: all]
    #[arg(short = 'A', long, alias = "account", value_delimiter = ',')]
    accounts: Vec<String>,
    /// A CSV file with the columns account, hours, start and end [default: grants.file]
    #[arg(long, value_name = "FILE")]
    grants: Option<PathBuf>,
    /// Changes nothing, since a statement always cuts jobs to its period
    #[arg(short = 'T', long, hide = true)]
    truncate: bool,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    format: Format,
    /// Write a page that prints each account on a sheet of its own (- is standard output)
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "csv"])]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Month {
    Last,
    This,
    Starting(Date),
}

fn month(text: &str) -> Result<Month, &'static str> {
    match text {
        "last" => Ok(Month::Last),
        "this" => Ok(Month::This),
        _ => groups::month_named(text)
            .map(Month::Starting)
            .ok_or("write it as 2026-03, or as `last` or `this`"),
    }
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    // A mistyped rate would make every charge wrong.
    if let Some(section) = ["cost", "grants"].into_iter().find(|section| !site.has_read(section)) {
        return Err(Error::BadSettings(section));
    }
    let (origin, period, no_tree) =
        (&options.origin, options.period(site)?, AccountTree::default());
    let tree = if origin.from.is_none() { site.all_accounts()? } else { &no_tree };
    let asked: Vec<_> = options.accounts.iter().map(|name| name.to_lowercase()).collect();
    let (sight, wanted) = (Sight::of(origin, site), tree.with_those_below(&asked));
    let mut grants = grants::in_period(period, options.grants.as_deref(), tree, origin, site)?;
    grants.retain(|grant| {
        let is_above =
            |name: &String| tree.clusters_of(name).any(|cluster| grant.covers(tree, cluster, name));
        asked.is_empty() || wanted.contains(&grant.account) || asked.iter().any(is_above)
    });
    let (ledger, spending, first_end) = reading::read(period, &asked, grants, tree, origin, site)?;

    let dump_start = origin
        .from
        .is_some()
        .then(|| first_end.map_or(period.end, |end| end.saturating_sub(DUMP_SLACK_SECS)));
    let mut balances =
        spending.balances(dump_start.or(sight.purged_before).unwrap_or(i64::MIN), &site.zone);
    if let Some(own) = sight.only_accounts.as_ref().map(|own| tree.with_those_only_below(own)) {
        balances
            .iter_mut()
            .filter(|balance| !own.contains(&balance.grant.account))
            .for_each(Balance::hide_its_use);
    }
    let statements = ledger.statements(&asked, tree, &balances);
    let has_jobs = |name: &String| {
        statements.iter().any(|own| own.account == *name && !own.clusters.is_empty())
    };
    if let Some(name) =
        asked.iter().find(|name| origin.from.is_none() && !tree.has(name) && !has_jobs(name))
    {
        return Err(Error::NoSuchAccount(name.clone()));
    }
    let mut doubts = sight.doubts(period);
    doubts.extend(dump_start.map(|_| "These jobs are from a dump, which doesn't tell sub-accounts, usage factors or Slurm's limits.".to_owned()));
    let late = first_end
        .filter(|_| dump_start > Some(period.start))
        .and_then(|end| day_of(end, &site.zone));
    doubts.extend(
        late.map(|day| format!("Its first job ended on {day}, so earlier ones may be missing.")),
    );
    let frame =
        Frame { period: Some(period), doubts, ..Frame::new(&site.config.rates, site.zone.clone()) };
    match &options.html {
        Some(path) => html::write(&pages::statement_page(&statements, &frame), Some(path), out),
        None => Ok(printing::print(&statements, &frame, options.format, out)?),
    }
}

impl Options {
    fn period(&self, site: &Site) -> Result<Period, Error> {
        let today = site.now.date();
        let day = match self.month.unwrap_or(Month::Last) {
            Month::Last => today.first_of_month().yesterday().unwrap_or(today),
            Month::This => today,
            Month::Starting(day) => day,
        };
        let asked = match &self.starttime {
            Some(_) => Selection::of(
                &self.origin,
                Vec::new(),
                self.starttime.clone(),
                self.endtime.clone(),
            )
            .bounds(site)?,
            None => Dates::month_of(day).period(&site.zone),
        };
        // A dump's times may be another clock's.
        let is_to_now = self.origin.from.is_none() || asked.end == i64::MAX;
        let end =
            if is_to_now { asked.end.min(site.now.timestamp().as_second()) } else { asked.end };
        Some(Period { end, ..asked }).filter(|period| period.secs() > 0).ok_or(Error::EmptyPeriod)
    }
}
