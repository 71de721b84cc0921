//! `gpuacct statement`

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gpuacct_record::Period;
use gpuacct_slurm::accounts::AccountTree;
use gpuacct_slurm::listing::at_epoch;
use gpuacct_views::calendar::{Dates, day_of};
use gpuacct_views::grants::{Balance, Grant, Spending};
use gpuacct_views::statement::{self, Ledger, Statement};
use gpuacct_views::totals::Totals;
use gpuacct_views::{Frame, Judged, delimited, groups, pages};
use jiff::civil::Date;

use crate::clusters::Sight;
use crate::error::{Error, say};
use crate::origin::Origin;
use crate::output::{self, Format, Terminal};
use crate::selection::{Reading, Selection};
use crate::site::Site;
use crate::{grants, html};

/// A grant without a first day is counted from this long ago.
const LONGEST_GRANT_SECS: i64 = 3660 * 86_400;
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
    let (ledger, spending, first_end) = read(period, &asked, grants, tree, origin, site)?;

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
    options.print(&statements, &frame, out)
}

/// Reads the period's jobs, and the earlier ones that the grants count. For a dump, it also gives
/// the earliest end among all its jobs.
fn read<'a>(
    period: Period,
    asked: &[String],
    grants: Vec<Grant>,
    tree: &'a AccountTree,
    origin: &Origin,
    site: &Site,
) -> Result<(Ledger, Spending<'a>, Option<i64>), Error> {
    let granted =
        Vec::from_iter(BTreeSet::from_iter(grants.iter().map(|grant| grant.account.clone())));
    let earliest =
        grants.iter().map(|grant| grant.period(&site.zone).start).min().unwrap_or(period.start);
    let earlier = Period {
        start: earliest.max(period.start - LONGEST_GRANT_SECS).min(period.start),
        end: period.start,
    };
    let is_shared =
        |grant: &Grant| grant.cluster.is_none() && tree.clusters_of(&grant.account).count() > 1;
    let spans_clusters = grants.iter().any(is_shared);
    let (mut ledger, mut spending) =
        (Ledger::default(), Spending::new(grants, tree, period.end, &site.zone));
    let accounts = if asked.is_empty() { Vec::new() } else { [asked, &granted].concat() };
    let everywhere = Origin { clusters: vec!["all".to_owned()], ..origin.clone() };
    // A dump can be read only once, and sacct need not list other accounts' earlier jobs.
    let passes = match origin.from {
        Some(_) => vec![(origin, accounts, vec![earlier, period])],
        None if spans_clusters => vec![
            (&everywhere, granted, vec![Period { end: period.end, ..earlier }]),
            (origin, accounts, vec![period]),
        ],
        None if earlier.secs() == 0 => vec![(origin, accounts, vec![period])],
        None => vec![(origin, granted, vec![earlier]), (origin, accounts, vec![period])],
    };
    let (mut first_end, last) = (None, passes.len() - 1);
    for (nth, (origin, accounts, mut periods)) in passes.into_iter().enumerate() {
        let mut add = |job: &Judged| {
            let counted = Totals::billed(job).scaled(job.share());
            if nth < last || !spans_clusters {
                spending.add(job, &counted);
            }
            if nth == last && job.cut == Some(period) {
                ledger.add_job(job, &counted);
            }
        };
        periods.retain(|period| period.secs() > 0);
        let [start, end] =
            [periods[0].start, periods[periods.len() - 1].end].map(|time| Some(at_epoch(time)));
        let selection = Selection::of(origin, accounts, start, end);
        let mut cutters: Vec<_> =
            periods.iter().map(|&period| selection.cutter(site, period, true)).collect();
        let reading = Reading { is_everyones: true, is_for_sums: true, ..Reading::default() };
        first_end = selection.each_whole(site, reading, |mut job| {
            cutters.iter_mut().for_each(|cutter| cutter.offer(&mut job, &mut add))
        })?;
        cutters.into_iter().try_for_each(|cutter| cutter.finish(&mut add))?;
    }
    Ok((ledger, spending, first_end))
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

    fn print(
        &self,
        statements: &[Statement],
        frame: &Frame,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        if let Some(path) = &self.html {
            return html::write(&pages::statement_page(statements, frame), Some(path), out);
        } else if self.format.json {
            return Ok(output::json(
                &Vec::from_iter(statements.iter().map(|own| own.to_json(frame))),
                out,
            )?);
        } else if self.format.csv {
            frame.doubts.iter().for_each(say);
            return Ok(delimited::csv(
                &statement::as_one_table(statements, frame),
                true,
                &frame.zone,
                out,
            )?);
        }
        let terminal = Terminal::of_stdout();
        let say_all = |lines: Vec<String>, out: &mut dyn Write| {
            lines.iter().try_for_each(|line| writeln!(out, "{}", terminal.wrap(line, 0)))
        };
        let about = || frame.heading().into_iter().chain(frame.doubts.clone());
        if statements.is_empty() {
            say_all(about().chain(["No account had a job.".to_owned()]).collect(), out)?;
        }
        for (nth, statement) in statements.iter().enumerate() {
            write!(out, "{}", if nth > 0 { "\n\n" } else { "" })?;
            writeln!(
                out,
                "{}",
                terminal.paint(output::Tone::Heading, &terminal.wrap(&statement.title(), 0))
            )?;
            say_all(about().collect(), out)?;
            for table in statement.tables(frame) {
                writeln!(out)?;
                terminal.print(&table, &frame.zone, out)?;
            }
            say_all(statement.remarks(&frame.rates), out)?;
        }
        Ok(())
    }
}
