//! Columns under a ruled heading, as sacct prints them.

use crate::columns::{Align, GAP, line_up};
use crate::format::ascii;

pub const MAX_COLUMNS: usize = 110;

/// The widest columns are cut until the table fits.
pub fn table(columns: &[(&str, Align)], rows: &[impl AsRef<[String]>]) -> Vec<String> {
    let mut widths: Vec<_> = columns.iter().map(|(heading, _)| heading.len()).collect();
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            *width = cell.chars().count().clamp(*width, MAX_COLUMNS);
        }
    }
    while widths.iter().map(|width| width + GAP).sum::<usize>() > MAX_COLUMNS + GAP {
        if let Some(widest) = widths.iter_mut().max() {
            *widest -= 1;
        }
    }
    let headings: Vec<_> = columns.iter().map(|(heading, _)| (*heading).to_owned()).collect();
    let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let rows = rows.iter().map(AsRef::as_ref);
    let cut =
        |row: &[String]| row.iter().zip(&widths).map(|(cell, &width)| ascii(cell, width)).collect();
    let shapes: Vec<_> =
        widths.iter().zip(columns).map(|(&width, &(_, align))| (width, align)).collect();
    line_up(&shapes, [headings.as_slice(), &rule].into_iter().chain(rows).map(cut))
}
