//! Lines up cells in columns, for the report and for the command's tables.

use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, ColumnConstraint, Table, Width};

/// The room between two columns.
pub const GAP: usize = 2;

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// Gives a line for each row. The caller has cut each cell to its column's width.
pub fn line_up(columns: &[(usize, Align)], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    for (column, &(width, align)) in table.column_iter_mut().zip(columns) {
        let width = Width::Fixed((width + GAP).try_into().unwrap_or(u16::MAX));
        column.set_padding((0, GAP as u16)).set_constraint(ColumnConstraint::Absolute(width));
        column.set_cell_alignment(match align {
            Align::Left => CellAlignment::Left,
            Align::Right => CellAlignment::Right,
        });
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}
