//! One table, three ways out.

mod terminal;

use std::io::{self, Write};

use clap::Args;
use gpuacct_report::{TimeZone, format};
use gpuacct_review::table::{Cell, Table};
use serde::Serialize;
pub use terminal::{Terminal, Tone};

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct Format {
    /// Print JSON, where an unknown figure is null
    #[arg(long)]
    pub json: bool,
    /// Print CSV, where an unknown figure is empty
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

impl Format {
    pub fn is_for_people(self) -> bool {
        !self.json && !self.csv
    }

    /// `if_empty` is for people, and stands in for a table with no rows.
    pub fn print(
        self,
        table: &Table,
        if_empty: &str,
        zone: &TimeZone,
        out: &mut impl Write,
    ) -> io::Result<()> {
        match self {
            Self { json: true, .. } => json(table, out),
            Self { csv: true, .. } => csv(table, zone, out),
            _ if table.rows.is_empty() => {
                let notes = table.notes.iter().map(String::as_str);
                [if_empty].into_iter().chain(notes).try_for_each(|line| writeln!(out, "{line}"))
            }
            _ => Terminal::of_stdout().print(table, zone, out),
        }
    }
}

pub fn json(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

pub fn csv(table: &Table, zone: &TimeZone, out: &mut impl Write) -> io::Result<()> {
    let field = |cell: &Cell| match cell {
        Cell::Unknown => String::new(),
        Cell::Text(text) => as_text(text),
        Cell::List(texts) => as_text(&texts.join(" ")),
        Cell::Time(secs) => format::time(*secs, zone).unwrap_or_default(),
        number => serde_json::to_string(number).unwrap_or_default(),
    };
    // The csv crate's own conversion would hide a closed pipe.
    let bare = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(table.columns.iter().map(|column| column.key)).map_err(bare)?;
    table
        .rows
        .iter()
        .try_for_each(|row| writer.write_record(row.iter().map(field)))
        .map_err(bare)?;
    writer.flush()
}

/// An apostrophe keeps a spreadsheet from running text as a formula. Where its delimiter is the
/// semicolon, a cell can also start after one, or after a line break.
fn as_text(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    for piece in text.split_inclusive([';', '\n', '\r', '\t']) {
        let is_formula = piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        kept.extend(is_formula.then_some('\''));
        kept.extend(
            piece.chars().map(|c| if c.is_control() && !c.is_whitespace() { '?' } else { c }),
        );
    }
    kept
}
