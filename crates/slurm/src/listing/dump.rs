//! sacct's saved output, line by line. A row may take up several lines.

use std::cmp::Ordering;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Zoned;

use super::columns::Column;
use super::layout::{Layout, is_like_a_record};
use super::listed::{BUFFER_BYTES, Listed, Sink, lossy};
use super::problem::Problem;
use super::query::Query;
use crate::Error;

/// This leaves room for titles above the header.
const MAX_LINES_BEFORE_HEADER: usize = 20;
const MAX_LINES_OF_A_ROW: usize = 2000;
const MAX_LINE_BYTES: u64 = 4 << 20;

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
        let line = line.ok_or(Problem::NoHeader)?;
        if line.text.contains('\r') {
            return Err(Problem::BareCarriageReturns.into());
        }
        if let Some(layout) = Layout::from_header(line.text, now) {
            break layout;
        }
    };
    if layout.columns.place(Column::AdminComment).is_none() {
        return Err(Problem::NoAdminComment.into());
    }
    let sieve = query.sieve(&layout.columns, now)?;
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
    /// This is `None` for a step.
    job: Option<Listed>,
}

impl Row {
    fn read(layout: &Layout, text: String) -> Option<Self> {
        Some(Self { job: layout.job(&text)?, text })
    }

    fn has_record(&self) -> bool {
        self.job.as_ref().is_some_and(|job| is_like_a_record(&job.comment))
    }
}

struct Rows<'a> {
    layout: &'a Layout,
    /// This row is held back, since its last field may go on in the next line.
    last: Option<Row>,
    /// These lines don't make a row so far.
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
        let row_from = |first| Some((first, Row::read(self.layout, join(&self.loose[first..]))?));
        let rows = (0..candidates).filter_map(row_from);
        if let Some((first, row)) = rows.min_by_key(|(_, row)| !row.has_record()) {
            self.loose.truncate(first);
            self.end_last_row(false)?;
            return Ok(self.last.replace(row));
        }
        match self.loose.len() {
            ..MAX_LINES_OF_A_ROW => Ok(None),
            _ => Err(self.complaint(&self.loose[0])),
        }
    }

    fn complaint(&self, line: &Line) -> Error {
        self.layout.complaint(line.number, &line.text)
    }

    /// Loose lines are the rest of the last row's last field, or else an error.
    fn end_last_row(&mut self, is_the_end: bool) -> Result<(), Error> {
        self.loose.retain(|line| !self.layout.is_filler(&line.text));
        let Some(first) = self.loose.first() else { return Ok(()) };
        let broken_row = self.loose.iter().find(|line| self.layout.starts_like_a_row(&line.text));
        let longer = self.last.as_ref().and_then(|last| {
            let (rest, layout) = (join(&self.loose), self.layout);
            let row = Row::read(layout, format!("{}\n{rest}", last.text))?;
            let ends_in_comment = layout.columns.kinds.last() == Some(&Column::AdminComment);
            // An empty comment is more likely whole than the start of a text.
            let is_whole = ends_in_comment && last.text.ends_with(&layout.delimiter);
            let may_go_on = !is_whole || rest.contains(&layout.delimiter);
            // A line that starts like a row is a broken one, unless it can only be part of a name.
            let is_in_a_name = |line: &Line| {
                let is_short = layout.has_too_few_fields(&line.text);
                is_short && !is_the_end && !ends_in_comment
            };
            let goes_on = match row.has_record().cmp(&last.has_record()) {
                Ordering::Equal => may_go_on && broken_row.is_none_or(is_in_a_name),
                other => other.is_gt(),
            };
            goes_on.then_some(row)
        });
        self.last = Some(longer.ok_or_else(|| self.complaint(broken_row.unwrap_or(first)))?);
        self.loose.clear();
        Ok(())
    }
}

fn join(lines: &[Line]) -> String {
    lines.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n")
}
