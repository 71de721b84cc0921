//! Columns under a ruled heading, as sacct prints them.

use super::MAX_COLUMNS;
use crate::format::ascii;

const GAP: &str = "  ";

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// The widest columns are cut until the table fits.
pub fn table(columns: &[(&str, Align)], rows: &[impl AsRef<[String]>]) -> Vec<String> {
    let mut widths: Vec<_> = columns.iter().map(|(heading, _)| heading.len()).collect();
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            *width = cell.chars().count().clamp(*width, MAX_COLUMNS);
        }
    }
    while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > MAX_COLUMNS + GAP.len() {
        if let Some(widest) = widths.iter_mut().max() {
            *widest -= 1;
        }
    }
    let line = |cells: &[String]| {
        let cell = |column: usize| {
            let (text, width) = (ascii(&cells[column], widths[column]), widths[column]);
            match columns[column].1 {
                Align::Left => format!("{text:<width$}"),
                Align::Right => format!("{text:>width$}"),
            }
        };
        (0..columns.len()).map(cell).collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    let headings: Vec<_> = columns.iter().map(|(heading, _)| (*heading).to_owned()).collect();
    let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let rows = rows.iter().map(AsRef::as_ref);
    [headings.as_slice(), &rule].into_iter().chain(rows).map(line).collect()
}
