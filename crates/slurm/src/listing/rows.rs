//! Puts a dump's lines together into rows. A text with a newline makes a row take up several.

use std::cmp::Ordering;

use gpuacct_record::Job;

use super::columns::Column;
use super::layout::Layout;
use super::limits::{MAX_LINES_OF_A_ROW, MAX_ROW_BYTES};
use super::lines::Line;
use super::listed::is_like_a_record;
use super::open_rows::{OpenRows, Starts, either};
use super::problem::{Flaw, Problem};

pub struct Row {
    /// The number of its first line.
    pub number: usize,
    pub listed: Job,
    text: String,
}

impl Row {
    fn has_record(&self) -> bool {
        is_like_a_record(&self.listed.admin_text())
    }
}

/// Lines that don't make a row so far.
#[derive(Default)]
struct Loose {
    lines: Vec<Line>,
    open_rows: OpenRows,
    bytes: usize,
    delimiters: usize,
    quotes: usize,
}

pub struct Rows<'a> {
    layout: &'a Layout,
    /// This row is held back, since its last field may go on in the next line.
    last: Option<Row>,
    loose: Loose,
}

impl<'a> Rows<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self { layout, last: None, loose: Loose::default() }
    }

    /// Returns the row before, once this line has completed a new one.
    pub fn take(&mut self, mut line: Line) -> Result<Option<Row>, Problem> {
        let layout = self.layout;
        // The header of a joined file is here if the file before it lacked its last newline.
        if let Some(before) =
            line.text.strip_suffix(&layout.header).filter(|row| layout.starts_like_a_row(row))
        {
            line.text.truncate(before.trim_end_matches('\u{feff}').len());
        }
        if self.loose.lines.is_empty() && layout.is_empty_row(&line.text) {
            return Ok(None);
        }
        let (number, pieces) = (line.number, layout.pieces(&line.text));
        let whole = (pieces.len() == layout.columns.len()).then(|| layout.columns.row(&pieces));
        let whole = whole.and_then(Result::ok);
        let (nth, loose) = (self.loose.lines.len(), &mut self.loose);
        if layout.needs_quotes() {
            loose.quotes += line.text.matches('"').count();
        }
        let is_in_quotes = loose.quotes % 2 == 1;
        let alone = whole.as_ref().map(|_| (nth, nth));
        if let Some(listed) = whole.filter(|_| nth == 0 && !is_in_quotes) {
            return Ok(self.last.replace(Row { number, listed, text: line.text }));
        }
        if let Some(header) = Layout::from_header(&line.text, layout.columns.zone()) {
            return self.take_header(&header, number);
        }
        loose.bytes += line.text.len() + usize::from(nth > 0);
        loose.delimiters += pieces.len() - 1;
        let starts = either(loose.open_rows.read(&layout.columns, nth, &pieces), alone);
        loose.lines.push(line);
        self.check_limits()?;
        let Some(starts) = starts.filter(|_| !is_in_quotes) else { return Ok(None) };
        let (first, row) = self.choose(starts)?;
        self.loose.lines.truncate(first);
        self.end_last_row(false)?;
        Ok(self.last.replace(row))
    }

    /// Returns the last row.
    pub fn finish(&mut self) -> Result<Option<Row>, Problem> {
        self.end_last_row(true)?;
        Ok(self.last.take())
    }

    /// Other columns are refused, since a job's name could else change how all later rows are read.
    fn take_header(&mut self, header: &Layout, number: usize) -> Result<Option<Row>, Problem> {
        if !header.is_same_as(self.layout) {
            return Err(Flaw::OtherHeader.in_line(number));
        }
        let lines = &mut self.loose.lines;
        let with_delimiter = lines.iter().rposition(|line| line.text.contains(&header.delimiter));
        // The lines after that are the next file's titles.
        lines.truncate(with_delimiter.map_or(0, |nth| nth + 1));
        self.finish()
    }

    fn check_limits(&self) -> Result<(), Problem> {
        let Loose { lines, bytes, delimiters, .. } = &self.loose;
        let first = &lines[0];
        let flaw = if *bytes > MAX_ROW_BYTES {
            Flaw::TooLong
        } else if *delimiters >= self.layout.most_pieces() {
            Flaw::TooManyDelimiters
        } else if lines.len() > MAX_LINES_OF_A_ROW {
            Flaw::TooManyLines(self.layout.flaw(&first.text).into())
        } else {
            return Ok(());
        };
        // Bad rows pile up here too, and then the first one's flaw is the cause.
        let is_bad_row = !self.layout.has_too_few_fields(&first.text)
            || (!matches!(flaw, Flaw::TooManyLines(_))
                && lines.iter().take(2).filter(|line| self.starts_a_row(line)).count() == 2);
        Err(if is_bad_row && lines.len() > 1 {
            self.complaint(first)
        } else {
            flaw.in_line(first.number)
        })
    }

    /// Gives the row that ends with the last loose line, and the place of its first.
    fn choose(&self, (earliest, latest): Starts) -> Result<(usize, Row), Problem> {
        let lines = &self.loose.lines;
        let from =
            |first: usize| Ok((first, self.row(lines[first].number, join(&lines[first..]))?));
        if earliest == latest {
            return from(earliest);
        }
        match (from(earliest), from(latest)) {
            (Err(_), Ok(short)) => Ok(short),
            (Ok((_, long)), Ok(short)) if short.1.has_record() && !long.has_record() => Ok(short),
            (Ok((_, long)), Ok((_, short))) if self.starts_a_row(&lines[earliest]) => {
                Err(match self.layout.flaw(&lines[earliest].text) {
                    Flaw::FieldCount { .. } => Flaw::InsideRow(long.number).in_line(short.number),
                    flaw => flaw.in_line(long.number),
                })
            }
            (long, _) => long,
        }
    }

    fn row(&self, number: usize, text: String) -> Result<Row, Problem> {
        let listed = self.layout.row(&text).map_err(|flaw| flaw.in_line(number))?;
        Ok(Row { number, listed, text })
    }

    fn starts_a_row(&self, line: &Line) -> bool {
        self.layout.starts_like_a_row(&line.text)
    }

    fn complaint(&self, line: &Line) -> Problem {
        self.layout.flaw(&line.text).in_line(line.number)
    }

    /// Loose lines are the rest of the last row's last field, or else an error.
    fn end_last_row(&mut self, is_the_end: bool) -> Result<(), Problem> {
        let (layout, mut lines) = (self.layout, std::mem::take(&mut self.loose).lines);
        lines.retain(|line| !layout.is_empty_row(&line.text));
        let Some(first) = lines.first() else { return Ok(()) };
        let broken_row = lines.iter().find(|line| self.starts_a_row(line));
        let complaint = self.complaint(broken_row.unwrap_or(first));
        let Some(last) = &self.last else { return Err(complaint) };
        let rest = join(&lines);
        if last.text.len() + "\n".len() + rest.len() > MAX_ROW_BYTES {
            return Err(Flaw::TooLong.in_line(last.number));
        }
        let Ok(row) = self.row(last.number, format!("{}\n{rest}", last.text)) else {
            return Err(complaint);
        };
        let ends_in_comment = layout.columns.kinds.last() == Some(&Column::AdminComment);
        // An empty comment is more likely whole than the start of a text.
        let is_whole = ends_in_comment && last.text.ends_with(&layout.delimiter);
        // A line with every field, such as a row of totals, is more likely a row than a name's end.
        let has_every_field = |line: &Line| layout.pieces(&line.text).len() == layout.columns.len();
        let is_a_row = ends_in_comment && lines.iter().any(has_every_field);
        let may_go_on = !is_a_row && (!is_whole || rest.contains(&layout.delimiter));
        // A line that starts like a row is a broken one, unless it can only be part of a name.
        let is_in_a_name =
            |line: &Line| layout.has_too_few_fields(&line.text) && !is_the_end && !ends_in_comment;
        let goes_on = match row.has_record().cmp(&last.has_record()) {
            Ordering::Equal => may_go_on && broken_row.is_none_or(is_in_a_name),
            other => other.is_gt(),
        };
        if !goes_on {
            return Err(complaint);
        } else if last.has_record() && ends_in_comment {
            return Err(Flaw::SecondRecord.in_line(last.number));
        }
        self.last = Some(row);
        Ok(())
    }
}

fn join(lines: &[Line]) -> String {
    lines.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n")
}
