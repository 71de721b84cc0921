//! Cuts a dump's row into its fields. sacct escapes nothing, so they are found by what each column
//! can hold. A spreadsheet's quotes and delimiters are taken too.

use std::borrow::Cow;
use std::collections::HashSet;

use jiff::Zoned;

use super::columns::{Column, Columns, leading_id};
use super::listed::Listed;
use super::problem::Problem;
use crate::Error;

/// This limit bounds the search for a row's shape.
const MAX_STRAY_DELIMITERS: usize = 2048;

pub fn is_like_a_record(comment: &str) -> bool {
    let is_whole =
        (comment.starts_with('{') && comment.ends_with('}')) || comment.starts_with("JS1:");
    is_whole && !comment.contains('\n')
}

pub struct Layout {
    header: String,
    pub delimiter: String,
    pub columns: Columns,
}

/// How freely AdminComment is matched. Ours has no delimiter, so the first try is the likeliest.
#[derive(Clone, Copy, PartialEq)]
enum Comment {
    LikeARecord,
    OnePiece,
    Any,
}

impl Layout {
    /// The delimiter is whatever stands between the first two names.
    pub fn from_header(header: String, now: &Zoned) -> Option<Self> {
        let is_in_name = |c: char| c.is_alphanumeric() || " _\"".contains(c);
        let rest = &header[header.find(char::is_alphabetic)?..].trim_start_matches(is_in_name);
        let delimiter = &rest[..rest.find(is_in_name).unwrap_or(rest.len())];
        let names = (!delimiter.is_empty()).then(|| split(&header, delimiter))?;
        let columns = Columns::new(names.iter().map(AsRef::as_ref), now.time_zone().clone());
        columns.id_place()?;
        Some(Self { delimiter: delimiter.to_owned(), header: header.clone(), columns })
    }

    /// A filler is an empty row, or the header of another dump that was appended.
    pub fn is_filler(&self, line: &str) -> bool {
        line == self.header
            || line.chars().all(|c| " \"\u{1a}".contains(c) || self.delimiter.contains(c))
    }

    pub fn has_too_few_fields(&self, line: &str) -> bool {
        split(line, &self.delimiter).len() < self.columns.len()
    }

    pub fn starts_like_a_row(&self, line: &str) -> bool {
        let pieces = split(line, &self.delimiter);
        let id = self.columns.id_place().and_then(|place| pieces.get(place));
        pieces.len() > 1 && id.is_some_and(|id| leading_id(id.trim()).is_some())
    }

    /// Gives `None` if the text is no row, and `Some(None)` if it is a step's.
    pub fn job(&self, text: &str) -> Option<Option<Listed>> {
        let pieces = split(text, &self.delimiter);
        let stray = pieces.len().checked_sub(self.columns.len())?;
        if stray == 0 && !text.contains('\n') {
            return self.columns.row(&pieces).ok();
        }
        let tries = [Comment::LikeARecord, Comment::OnePiece, Comment::Any].into_iter();
        let fields = tries.filter(|_| stray <= MAX_STRAY_DELIMITERS).find_map(|comment| {
            let mut search =
                Search { layout: self, pieces: &pieces, comment, dead_ends: HashSet::new() };
            search.fields_from(0, 0)
        })?;
        self.columns.row(&fields.into_iter().rev().collect::<Vec<_>>()).ok()
    }

    pub fn complaint(&self, number: usize, line: &str) -> Error {
        let pieces = split(line, &self.delimiter);
        let (found, wanted) = (pieces.len(), self.columns.len());
        let cause = self.columns.row(&pieces).err().filter(|_| found == wanted);
        let cause = Box::new(cause.unwrap_or(Problem::FieldCount { found, wanted }));
        Problem::InLine { number, cause }.into()
    }
}

/// Shares a row's pieces out among the columns, so that each gets what it can hold.
struct Search<'a> {
    layout: &'a Layout,
    pieces: &'a [Cow<'a, str>],
    comment: Comment,
    dead_ends: HashSet<(usize, usize)>,
}

impl Search<'_> {
    /// Finds the fields from that column and piece on, and gives them in reverse order.
    fn fields_from(&mut self, column: usize, piece: usize) -> Option<Vec<String>> {
        let columns = &self.layout.columns;
        let Some(&kind) = columns.kinds.get(column) else {
            return (piece == self.pieces.len()).then(Vec::new);
        };
        let first = self.pieces.get(piece).filter(|text| columns.accepts(column, text))?;
        let is_comment = kind == Column::AdminComment;
        if (is_comment && self.comment == Comment::LikeARecord && !is_like_a_record(first))
            || !self.dead_ends.insert((column, piece))
        {
            return None;
        }
        // Most columns are empty, and are the least likely to hold the stray delimiter.
        let is_unlikely = is_comment || first.is_empty();
        let may_grow = kind.is_free_text() && (!is_unlikely || self.comment == Comment::Any);
        let last_end = self.pieces.len() - (columns.len() - column - 1);
        (piece + 1..=if may_grow { last_end } else { piece + 1 }).find_map(|end| {
            let mut fields = self.fields_from(column + 1, end)?;
            fields.push(self.pieces[piece..end].join(&self.layout.delimiter));
            Some(fields)
        })
    }
}

/// A quote that isn't closed as a spreadsheet would close it is the user's own text.
fn split<'a>(text: &'a str, delimiter: &str) -> Vec<Cow<'a, str>> {
    let mut pieces = Vec::with_capacity(24);
    let mut rest = Some(text);
    while let Some(text) = rest {
        let (piece, after) = quoted(text, delimiter).unwrap_or_else(|| {
            let (piece, after) = text.split_at(find(text, delimiter).unwrap_or(text.len()));
            (piece.into(), after)
        });
        pieces.push(piece);
        rest = after.strip_prefix(delimiter);
    }
    pieces
}

/// Looking for one character is the faster search.
fn find(text: &str, delimiter: &str) -> Option<usize> {
    let places = text.match_indices(delimiter.chars().next()?);
    places.map(|(at, _)| at).find(|&at| text[at..].starts_with(delimiter))
}

fn quoted<'a>(text: &'a str, delimiter: &str) -> Option<(Cow<'a, str>, &'a str)> {
    let inner = text.trim_start_matches(' ').strip_prefix('"')?;
    let mut end = inner.find('"')?;
    while inner[end + 1..].starts_with('"') {
        end += 2 + inner[end + 2..].find('"')?;
    }
    let after = inner[end + 1..].trim_start_matches(' ');
    let is_closed = after.is_empty() || after.starts_with(delimiter);
    is_closed.then(|| (inner[..end].replace("\"\"", "\"").into(), after))
}
