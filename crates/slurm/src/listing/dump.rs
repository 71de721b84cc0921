//! sacct's saved output. It escapes nothing, so a row's end and its fields are found by what each
//! column can hold. A spreadsheet's quotes and delimiters are taken too.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Zoned;

use super::columns::{Column, Columns, leading_id};
use super::{BUFFER_BYTES, Listed, Query, Sink, lossy};
use crate::Error;

/// For titles above the header.
const MAX_LINES_BEFORE_HEADER: usize = 20;
/// These bound the search for a row's shape.
const MAX_LINES_OF_A_ROW: usize = 2000;
const MAX_LINE_BYTES: u64 = 4 << 20;
const MAX_STRAY_DELIMITERS: usize = 2048;

/// Times that name no zone are taken to be in that of `now`.
pub fn read_dump(input: impl Read, query: &Query, now: &Zoned, each: Sink) -> Result<(), Error> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut input = BufReader::with_capacity(BUFFER_BYTES, text);
    let (mut bytes, mut number) = (Vec::new(), 0);
    let mut next_line = || -> Result<_, Error> {
        bytes.clear();
        number += 1;
        let read = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
        let text = || lossy(&bytes).trim_end_matches(['\n', '\r']).to_owned();
        Ok((read > 0).then(|| Line { number, text: text() }))
    };
    let layout = loop {
        let line = next_line()?.filter(|line| line.number <= MAX_LINES_BEFORE_HEADER);
        let no_header = "found no header with JobID; save it with `sacct -P`, and without -n";
        let line = line.ok_or_else(|| Error::Dump(no_header.to_owned()))?;
        if let Some(layout) = Layout::from_header(line.text, now) {
            break layout;
        }
    };
    if layout.columns.place(Column::AdminComment).is_none() {
        let cure =
            "the column AdminComment, which holds the records, is missing; add it to sacct's -o";
        return Err(Error::Dump(cure.to_owned()));
    }
    let sieve = query.sieve(&layout.columns, now).map_err(Error::Dump)?;
    let mut pass_on = |row: Option<Row>| {
        row.and_then(|row| row.job).into_iter().filter(|job| sieve.keeps(job)).for_each(&mut *each);
    };
    let mut rows = Rows { layout: &layout, last: None, loose: Vec::new() };
    while let Some(line) = next_line()? {
        pass_on(rows.take(line)?);
    }
    rows.end_last_row(true)?;
    pass_on(rows.last);
    Ok(())
}

struct Line {
    number: usize,
    text: String,
}

struct Row {
    text: String,
    /// `None` for a step.
    job: Option<Listed>,
}

impl Row {
    fn has_record(&self) -> bool {
        self.job.as_ref().is_some_and(|job| is_like_a_record(&job.comment))
    }
}

fn is_like_a_record(comment: &str) -> bool {
    let is_whole =
        (comment.starts_with('{') && comment.ends_with('}')) || comment.starts_with("JS1:");
    is_whole && !comment.contains('\n')
}

struct Rows<'a> {
    layout: &'a Layout,
    /// Held back, since its last field may go on in the next line.
    last: Option<Row>,
    /// Lines that are no row so far.
    loose: Vec<Line>,
}

impl Rows<'_> {
    /// Returns the row before, once this line has completed a new one.
    fn take(&mut self, line: Line) -> Result<Option<Row>, Error> {
        if self.loose.is_empty() && self.layout.is_filler(&line.text) {
            return Ok(None);
        }
        // Without a delimiter, the line adds no field to those that were too few before.
        let candidates =
            if line.text.contains(&self.layout.delimiter) { self.loose.len() + 1 } else { 0 };
        self.loose.push(line);
        let row_from = |first| Some((first, self.layout.read(join(&self.loose[first..]))?));
        let rows = (0..candidates).filter_map(row_from);
        if let Some((first, row)) = rows.min_by_key(|(_, row)| !row.has_record()) {
            self.loose.truncate(first);
            self.end_last_row(false)?;
            return Ok(self.last.replace(row));
        }
        match self.loose.len() {
            ..MAX_LINES_OF_A_ROW => Ok(None),
            _ => Err(self.layout.complaint(&self.loose[0])),
        }
    }

    /// Loose lines are the rest of the last row's last field, or else an error.
    fn end_last_row(&mut self, is_the_end: bool) -> Result<(), Error> {
        self.loose.retain(|line| !self.layout.is_filler(&line.text));
        let Some(first) = self.loose.first() else { return Ok(()) };
        let broken_row = self.loose.iter().find(|line| self.layout.starts_like_a_row(&line.text));
        let longer = self.last.as_ref().and_then(|last| {
            let (rest, layout) = (join(&self.loose), self.layout);
            let row = layout.read(format!("{}\n{rest}", last.text))?;
            let ends_in_comment = layout.columns.kinds.last() == Some(&Column::AdminComment);
            // An empty comment is more likely whole than the start of a text.
            let is_whole = ends_in_comment && last.text.ends_with(&layout.delimiter);
            let may_go_on = !is_whole || rest.contains(&layout.delimiter);
            // A line that starts like a row is a broken one, unless it can only be part of a name.
            let is_in_a_name = |line: &Line| {
                let is_short = split(&line.text, &layout.delimiter).len() < layout.columns.len();
                is_short && !is_the_end && !ends_in_comment
            };
            let goes_on = match row.has_record().cmp(&last.has_record()) {
                Ordering::Equal => may_go_on && broken_row.is_none_or(is_in_a_name),
                other => other.is_gt(),
            };
            goes_on.then_some(row)
        });
        self.last = Some(longer.ok_or_else(|| self.layout.complaint(broken_row.unwrap_or(first)))?);
        self.loose.clear();
        Ok(())
    }
}

fn join(lines: &[Line]) -> String {
    lines.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n")
}

struct Layout {
    header: String,
    delimiter: String,
    columns: Columns,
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
    fn from_header(header: String, now: &Zoned) -> Option<Self> {
        let is_in_name = |c: char| c.is_alphanumeric() || " _\"".contains(c);
        let rest = &header[header.find(char::is_alphabetic)?..].trim_start_matches(is_in_name);
        let delimiter = &rest[..rest.find(is_in_name).unwrap_or(rest.len())];
        let names = (!delimiter.is_empty()).then(|| split(&header, delimiter))?;
        let columns = Columns::new(names.iter().map(AsRef::as_ref), now.time_zone().clone());
        columns.id_place()?;
        Some(Self { delimiter: delimiter.to_owned(), header: header.clone(), columns })
    }

    /// An empty row, or the header of another dump that was appended.
    fn is_filler(&self, line: &str) -> bool {
        line == self.header
            || line.chars().all(|c| " \"\u{1a}".contains(c) || self.delimiter.contains(c))
    }

    fn starts_like_a_row(&self, line: &str) -> bool {
        let pieces = split(line, &self.delimiter);
        let id = self.columns.id_place().and_then(|place| pieces.get(place));
        pieces.len() > 1 && id.is_some_and(|id| leading_id(id.trim()).is_some())
    }

    /// `None` if the text is no row.
    fn read(&self, text: String) -> Option<Row> {
        Some(Row { job: self.job(&text)?, text })
    }

    fn job(&self, text: &str) -> Option<Option<Listed>> {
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

    fn complaint(&self, line: &Line) -> Error {
        let pieces = split(&line.text, &self.delimiter);
        let (found, wanted) = (pieces.len(), self.columns.len());
        let cause = self.columns.row(&pieces).err().filter(|_| found == wanted);
        let cause =
            cause.unwrap_or_else(|| format!("it has {found} fields, and the header {wanted}"));
        let cure = "mend or remove the line, or save sacct's output anew";
        Error::Dump(format!("line {}: {cause}; {cure}", line.number))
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
    /// The fields from that column and piece on, the last first.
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
        let may_grow = kind.is_free_text() && (!is_comment || self.comment == Comment::Any);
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
