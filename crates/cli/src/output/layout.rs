//! sacct's options for the shape of a table.

use std::io::Write;

use clap::Args;
use gpuacct_advice::{TimeZone, format};
use gpuacct_views::delimited;
use gpuacct_views::table::{Cell, Table};

use super::format::Format;
use super::terminal::Terminal;
use crate::error::Error;

/// sacct's names for columns, with ours.
const SACCT_NAMES: [(&str, &str); 20] = [
    ("JobID", "job"),
    ("JobIDRaw", "raw_job"),
    ("JobName", "name"),
    ("Cluster", "cluster"),
    ("User", "user"),
    ("Account", "account"),
    ("Partition", "partition"),
    ("QOS", "qos"),
    ("State", "state"),
    ("Submit", "submit"),
    ("Eligible", "eligible"),
    ("Start", "start"),
    ("End", "end"),
    ("Elapsed", "elapsed_secs"),
    ("ElapsedRaw", "elapsed_secs"),
    ("Timelimit", "time_limit"),
    ("NNodes", "nodes"),
    ("NodeList", "node_list"),
    ("AllocCPUS", "cpus"),
    ("NCPUS", "cpus"),
];

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct Layout {
    /// Print these columns: those of --csv, the starts of their names, or sacct's, such as JobID
    #[arg(
        short = 'o',
        long = "format",
        alias = "fields",
        value_name = "COLUMNS",
        value_delimiter = ','
    )]
    columns: Vec<String>,
    /// Print fields with | between them
    #[arg(short = 'P', long, conflicts_with_all = ["json", "csv"])]
    parsable2: bool,
    /// The same, with a | after the last one too
    #[arg(short, long, conflicts_with_all = ["json", "csv", "parsable2"])]
    parsable: bool,
    /// Print only the rows
    #[arg(short, long, conflicts_with = "json")]
    noheader: bool,
}

impl Layout {
    pub fn picks_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Whether the output is rows alone, with no sentence around them.
    pub fn is_for_scripts(&self, format: Format) -> bool {
        !format.is_for_people() || self.is_parsable() || self.noheader
    }

    /// Whether a row's line depends on no other row.
    pub fn is_delimited(&self, format: Format) -> bool {
        format.csv || self.is_parsable()
    }

    pub fn leave_out_header(&mut self) {
        self.noheader = true;
    }

    fn is_parsable(&self) -> bool {
        self.parsable || self.parsable2
    }

    /// Keeps the columns that were asked for. Call it with an empty table to check their names.
    pub fn pick(&self, mut table: Table) -> Result<Table, Error> {
        if !self.picks_columns() {
            return Ok(table);
        }
        let found = self.columns.iter().map(|name| find(&table, name));
        let (places, sacct_names): (Vec<_>, Vec<_>) = found.collect::<Result<_, _>>()?;
        table.keep_columns(&places);
        for (place, name) in sacct_names.into_iter().enumerate() {
            table.columns[place].rank = 0;
            let Some(name) = name.filter(|_| self.is_parsable()) else { continue };
            table.columns[place].key = name;
            for row in table.rows.iter_mut().filter(|_| name == "Elapsed") {
                if let Cell::Seconds(secs) = row[place] {
                    row[place] = Cell::Text(format::duration(secs));
                }
            }
        }
        Ok(table)
    }

    /// Works like [`Format::print`], in this layout.
    pub fn print(
        &self,
        format: Format,
        table: Table,
        if_empty: &str,
        zone: &TimeZone,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        let (mut table, has_header) = (self.pick(table)?, !self.noheader);
        if !self.is_for_scripts(format) && !self.picks_columns() {
            table.move_to_front("cluster");
        }
        Ok(if self.is_parsable() {
            delimited::parsable(&table, has_header, if self.parsable { "|" } else { "" }, zone, out)
        } else if has_header {
            format.print(&table, if_empty, zone, out)
        } else if format.csv {
            delimited::csv(&table, false, zone, out)
        } else {
            Terminal::of_stdout().print_rows(&table, zone, out)
        }?)
    }
}

/// Gives the column's place, and sacct's name for it if that is how it was asked for.
fn find(table: &Table, asked: &str) -> Result<(usize, Option<&'static str>), Error> {
    // sacct takes a width after a %. Here each column is as wide as it needs to be.
    let name = asked.split('%').next().unwrap_or_default().trim();
    let place = |key: &str| table.columns.iter().position(|column| column.key == key);
    let in_sacct = SACCT_NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    match in_sacct.and_then(|&(known, key)| Some((place(key)?, Some(known)))) {
        Some(found) => Ok(found),
        None => Ok((table.place(&name.to_lowercase()).map_err(Error::BadColumn)?, None)),
    }
}
