//! `gpuacct faults`, and the options of every command that prints one table.

use std::io::Write;

use clap::Args;
use gpuacct_views::faults::Faults;
use gpuacct_views::suspects::Suspects;
use gpuacct_views::table::Table;

use crate::error::Error;
use crate::output::{Format, Layout};
use crate::selection::{Selection, Whose};
use crate::site::Site;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Order {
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
    /// `dropped` counts the rows that [`Self::thin`] has dropped.
    pub fn apply(&self, mut table: Table, dropped: usize) -> Result<Table, Error> {
        match &self.sort {
            Some(key) => table.sort(key, self.reverse).map_err(Error::BadColumn)?,
            None if self.reverse => table.rows.reverse(),
            None => {}
        }
        table.keep_first(self.limit.unwrap_or(usize::MAX), dropped);
        Ok(table)
    }

    /// Whether every row is printed, in the order in which they come.
    pub fn changes_nothing(&self) -> bool {
        self.sort.is_none() && !self.reverse && self.limit.is_none()
    }

    /// Drops the rows that can't be among the first, once they are the majority.
    pub fn thin(&self, table: &mut Table) -> Result<(), Error> {
        let Some(limit) = self.limit.filter(|&limit| table.rows.len() / 2 > limit) else {
            return Ok(());
        };
        match &self.sort {
            Some(key) => table.sort(key, self.reverse).map_err(Error::BadColumn)?,
            None if self.reverse => drop(table.rows.drain(..table.rows.len() - limit)),
            None => {}
        }
        table.rows.truncate(limit);
        Ok(())
    }
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub order: Order,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub layout: Layout,
}

impl Options {
    /// Refuses a wrong column before the long query, not after it.
    pub fn check(&self, empty: Table) -> Result<(), Error> {
        self.layout.pick(self.order.apply(empty, 0)?).map(drop)
    }

    fn print(
        &self,
        table: Table,
        if_empty: &str,
        site: &Site,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        self.layout.print(self.format, self.order.apply(table, 0)?, if_empty, &site.zone, out)
    }
}

#[derive(Args)]
pub struct FaultsOptions {
    /// Also the faults that programs caused, the unclear ones, and the errors in jobs' output
    #[arg(long)]
    all: bool,
    /// Rank the nodes on which jobs fail most often, with what a repair ticket needs
    #[arg(long, conflicts_with = "all")]
    suspects: bool,
    #[command(flatten)]
    table: Options,
}

pub fn faults(options: &FaultsOptions, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let FaultsOptions { all, suspects, table: table @ Options { selection, .. } } = options;
    if *suspects {
        let mut suspects = Suspects::default();
        table.check(suspects.table())?;
        selection.each(site, Whose::Everyones, |job| suspects.add(&job))?;
        return table.print(
            suspects.table(),
            &format!("No node is suspect {}.", selection.period()),
            site,
            out,
        );
    }
    let mut faults = Faults::new(*all);
    table.check(faults.table())?;
    selection.each(site, Whose::Everyones, |job| faults.add(&job))?;
    let if_empty = format!("No such fault was recorded {}.", selection.period());
    table.print(faults.table(), &if_empty, site, out)
}
