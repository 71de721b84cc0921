//! Follows every way in which the lines so far could be the start of a row. Each piece is looked at
//! once for each column, however many lines a row has.

use std::borrow::Cow;

use gpuacct_record::units::combine;

use super::columns::Columns;

/// The first and the last of the lines at which a row could have started.
pub type Starts = (usize, usize);

/// For each column, this has the starts of the rows that have come as far as that column.
#[derive(Default)]
pub struct OpenRows(Vec<Option<Starts>>);

impl OpenRows {
    /// Takes the `nth` line, and gives the starts of the rows that it completes.
    pub fn read(&mut self, columns: &Columns, nth: usize, pieces: &[Cow<str>]) -> Option<Starts> {
        let open = &mut self.0;
        open.resize(columns.len(), None);
        let is_free = |column: usize| columns.kinds[column].is_free_text();
        for (place, piece) in pieces.iter().enumerate() {
            for column in (0..columns.len()).rev() {
                // A newline leads to no next column, but a new row may follow it.
                let arriving = match (place, column) {
                    (0, 0) => Some((nth, nth)),
                    (0, _) | (_, 0) => None,
                    _ => open[column - 1],
                };
                let arriving = arriving.filter(|_| columns.accepts(column, piece));
                open[column] = either(open[column].filter(|_| is_free(column)), arriving);
            }
        }
        *open.last()?
    }
}

pub fn either(a: Option<Starts>, b: Option<Starts>) -> Option<Starts> {
    combine(a, b, |a, b| (a.0.min(b.0), a.1.max(b.1)))
}
