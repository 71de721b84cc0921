//! `gpuacct jobs`, `top`, `summary` and `faults`: each feeds the selected jobs to one view.

use std::io::Write;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpuacct_review::faults::Faults;
use gpuacct_review::jobs::Jobs;
use gpuacct_review::summary::Summary;
use gpuacct_review::table::{Cell, Column, Table};
use gpuacct_review::top::{By, GROUPINGS, Top};

use crate::error::Error;
use crate::output::{self, Format, Layout, Terminal};
use crate::selection::{Selection, Whose};
use crate::site::Site;

#[derive(Args)]
#[command(next_help_heading = "Output")]
struct Order {
    /// Sort by this column of --csv, or the start of its name; figures fall, the rest rises
    #[arg(long, value_name = "COLUMN")]
    sort: Option<String>,
    /// Turn the order round
    #[arg(long)]
    reverse: bool,
    /// Print only the first rows
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
}

impl Order {
    fn apply(&self, mut table: Table) -> Result<Table, Error> {
        match &self.sort {
            Some(key) => table.sort(key, self.reverse).map_err(Error::BadColumn)?,
            None if self.reverse => table.rows.reverse(),
            None => {}
        }
        table.keep_first(self.limit.unwrap_or(usize::MAX));
        Ok(table)
    }
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    order: Order,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    layout: Layout,
}

impl Options {
    /// Refuses a wrong column before the long query, not after it.
    fn check(&self, empty: Table) -> Result<(), Error> {
        self.layout.pick(self.order.apply(empty)?).map(drop)
    }

    fn print(
        &self,
        table: Table,
        if_empty: &str,
        site: &Site,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        self.layout.print(self.format, self.order.apply(table)?, if_empty, &site.zone, out)
    }
}

/// Starts a list of jobs that has every column that the layout may ask for.
pub fn list_for(layout: &Layout) -> Jobs {
    if layout.picks_columns() { Jobs::with_columns_on_request() } else { Jobs::default() }
}

pub fn jobs(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { selection, layout, .. } = options;
    options.check(list_for(layout).table())?;
    let mut jobs = list_for(layout);
    selection.each(site, Whose::Own, |job| jobs.add(&job, &site.config.advice))?;
    options.print(jobs.table(), &selection.hint(), site, out)
}

#[derive(Args)]
pub struct TopOptions {
    /// What to rank
    #[arg(long, default_value = "user", value_parser = groupings())]
    by: By,
    #[command(flatten)]
    table: Options,
}

fn groupings() -> impl TypedValueParser<Value = By> {
    let by = |name: String| {
        GROUPINGS.iter().find(|(key, ..)| *key == name).map(|&(.., by)| by).ok_or("unknown")
    };
    PossibleValuesParser::new(GROUPINGS.map(|(name, ..)| name)).try_map(by)
}

pub fn top(options: &TopOptions, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let TopOptions { by, table: table @ Options { selection, .. } } = options;
    let (mut top, advice) = (Top::new(*by), &site.config.advice);
    table.check(top.table(advice))?;
    selection.each(site, Whose::Everyones, |job| top.add(&job))?;
    if top.has_too_many_nodes() {
        return Err(Error::TooManyNodes);
    }
    let if_empty = selection.hint().replace("No job", "No GPU job");
    table.print(top.table(advice), &if_empty, site, out)
}

#[derive(Args)]
pub struct FaultsOptions {
    /// Also the faults that programs caused, and those whose cause is unclear
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    table: Options,
}

pub fn faults(options: &FaultsOptions, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let FaultsOptions { all, table: table @ Options { selection, .. } } = options;
    let mut faults = Faults::new(*all);
    table.check(faults.table())?;
    selection.each(site, Whose::Everyones, |job| faults.add(&job))?;
    let if_empty = format!("No such fault was recorded {}.", selection.period());
    table.print(faults.table(), &if_empty, site, out)
}

#[derive(Args)]
pub struct SummaryOptions {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

pub fn summary(options: &SummaryOptions, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let mut summary = Summary::new(site.zone.clone());
    options.selection.each(site, Whose::Everyones, |job| summary.add(&job, &site.config.advice))?;
    print_summary(
        &summary,
        &["by_status", "by_verdict", "by_day", "mig"],
        options.format,
        site,
        out,
    )
}

/// People get the headline and the sections named in `shown`. JSON and CSV have every section.
pub fn print_summary(
    summary: &Summary,
    shown: &[&str],
    format: Format,
    site: &Site,
    out: &mut impl Write,
) -> Result<(), Error> {
    let sections = summary.sections();
    if format.json {
        let mut object = serde_json::Map::new();
        object.extend(
            sections
                .iter()
                .map(|section| (section.key.to_owned(), serde_json::json!(section.table))),
        );
        output::json(&object, out)?;
    } else if format.csv {
        let mut all = Table { columns: sections[0].table.columns.clone(), ..Table::default() };
        all.columns.insert(0, Column { key: "section", heading: "", rank: 0 });
        for section in sections {
            let named = |row| [vec![Cell::text(Some(section.key))], row].concat();
            all.rows.extend(section.table.rows.into_iter().map(named));
        }
        format.print(&all, "", &site.zone, out)?;
    } else {
        let terminal = Terminal::of_stdout();
        summary
            .headline()
            .iter()
            .try_for_each(|line| writeln!(out, "{}", terminal.wrap(line, 0)))?;
        for section in sections
            .iter()
            .filter(|section| shown.contains(&section.key) && !section.table.rows.is_empty())
        {
            writeln!(out)?;
            terminal.print(&section.table, &site.zone, out)?;
        }
    }
    Ok(())
}
