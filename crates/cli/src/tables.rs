//! The options of every command that prints one table.

use std::io::Write;

use clap::Args;
use gpuacct_views::table::Table;

use crate::error::Error;
use crate::output::{Format, Layout};
use crate::selection::Selection;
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

    pub fn print(
        &self,
        table: Table,
        if_empty: &str,
        site: &Site,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        self.layout.print(self.format, self.order.apply(table, 0)?, if_empty, &site.zone, out)
    }
}
