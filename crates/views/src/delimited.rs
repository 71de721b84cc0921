//! Tables as CSV, and as `sacct -P` prints them.

use std::io::{self, Write};

use gpuacct_advice::{TimeZone, format};

use crate::table::{Cell, Table};

fn field(cell: &Cell, zone: &TimeZone) -> String {
    match cell {
        Cell::Unknown => String::new(),
        Cell::Text(text) => as_text(text),
        Cell::List(texts) => as_text(&texts.join(" ")),
        Cell::Time(secs) => format::time(*secs, zone).unwrap_or_default(),
        number => serde_json::to_string(number).unwrap_or_default(),
    }
}

/// This form has no quotes, so a `|` or a line break in a user's text becomes `?`.
pub fn parsable(
    table: &Table,
    has_header: bool,
    line_end: &str,
    zone: &TimeZone,
    out: &mut impl Write,
) -> io::Result<()> {
    if has_header {
        let keys: Vec<_> = table.columns.iter().map(|column| column.key).collect();
        writeln!(out, "{}{line_end}", keys.join("|"))?;
    }
    let plain = |cell| format::name(&field(cell, zone), usize::MAX).replace('|', "?");
    table.rows.iter().try_for_each(|row| {
        writeln!(out, "{}{line_end}", row.iter().map(plain).collect::<Vec<_>>().join("|"))
    })
}

pub fn csv(
    table: &Table,
    has_header: bool,
    zone: &TimeZone,
    out: &mut impl Write,
) -> io::Result<()> {
    // The csv crate's own conversion would hide a closed pipe.
    let bare = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    if has_header {
        writer.write_record(table.columns.iter().map(|column| column.key)).map_err(bare)?;
    }
    table
        .rows
        .iter()
        .try_for_each(|row| writer.write_record(row.iter().map(|cell| field(cell, zone))))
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
