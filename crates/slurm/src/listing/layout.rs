//! What a header says of the rows below it, and how to read one of them.

use std::borrow::Cow;

use gpuacct_record::Job;
use jiff::tz::TimeZone;

use super::columns::{Column, Columns};
use super::limits::{MAX_COLUMNS, MAX_DELIMITER_BYTES, MAX_STRAY_DELIMITERS};
use super::listed::differ_only_in_name;
use super::pieces::split;
use super::problem::Flaw;
use super::shape;
use super::values::leading_id;

/// Slurm's own values and our records hold these, so a stray one can't be put down to a name.
const DELIMITERS_IN_VALUES: [&str; 7] = [",", ":", "=", "-", "+", "/", "."];

pub struct Layout {
    pub header: String,
    pub delimiter: String,
    pub columns: Columns,
}

impl Layout {
    /// The delimiter is whatever stands between the first two names.
    pub fn from_header(header: &str, zone: &TimeZone) -> Option<Self> {
        let is_in_name = |c: char| c.is_alphanumeric() || " _\"".contains(c);
        let rest = &header[header.find(char::is_alphabetic)?..].trim_start_matches(is_in_name);
        let delimiter = &rest[..rest.find(is_in_name).unwrap_or(rest.len())];
        if !(1..=MAX_DELIMITER_BYTES).contains(&delimiter.len()) {
            return None;
        }
        let names: Vec<_> = split(header, delimiter).take(MAX_COLUMNS + 1).collect();
        let columns = Columns::new(names.iter().map(AsRef::as_ref), zone.clone());
        columns.id_place()?;
        // A line such as `"job_id": 7,` names the id too.
        let is_a_value = |name: &Cow<str>| name.trim().starts_with(|c: char| !c.is_alphabetic());
        let is_header =
            columns.place(Column::AdminComment).is_some() || !names.iter().any(is_a_value);
        is_header.then(|| Self { header: header.into(), delimiter: delimiter.into(), columns })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.delimiter == other.delimiter && self.columns.kinds == other.columns.kinds
    }

    pub fn is_empty_row(&self, line: &str) -> bool {
        line.chars().all(|c| " \"\u{1a}".contains(c) || self.delimiter.contains(c))
    }

    /// Whether a field that holds the delimiter or a newline must stand in quotes.
    pub fn needs_quotes(&self) -> bool {
        DELIMITERS_IN_VALUES.contains(&self.delimiter.as_str())
    }

    pub fn most_pieces(&self) -> usize {
        self.columns.len() + MAX_STRAY_DELIMITERS
    }

    /// Stops at one more than a row may have.
    pub fn pieces<'a>(&self, text: &'a str) -> Vec<Cow<'a, str>> {
        let mut pieces = Vec::with_capacity(self.columns.len());
        pieces.extend(split(text, &self.delimiter).take(self.most_pieces() + 1));
        pieces
    }

    pub fn has_too_few_fields(&self, line: &str) -> bool {
        self.pieces(line).len() < self.columns.len()
    }

    pub fn starts_like_a_row(&self, line: &str) -> bool {
        let pieces = self.pieces(line);
        let id = self.columns.id_place().and_then(|place| pieces.get(place));
        pieces.len() > 1 && id.is_some_and(|id| leading_id(id.trim()).is_some())
    }

    pub fn row(&self, text: &str) -> Result<Job, Flaw> {
        let pieces = self.pieces(text);
        let (found, wanted) = (pieces.len(), self.columns.len());
        if found == wanted && !text.contains('\n') {
            return self.columns.row(&pieces);
        } else if found > self.most_pieces() {
            return Err(Flaw::TooManyDelimiters);
        } else if found > wanted && self.needs_quotes() {
            return Err(Flaw::DelimiterInValues(self.delimiter.clone()));
        }
        let readings = shape::readings(&self.columns, &pieces, &self.delimiter);
        let [first, last] = readings.ok_or(Flaw::FieldCount { found, wanted })?;
        let row = self.columns.row(&first)?;
        match self.columns.row(&last) {
            Ok(other) if !differ_only_in_name(&row, &other) => Err(Flaw::TwoReadings),
            _ => Ok(row),
        }
    }

    /// Says why a line is no row by itself.
    pub fn flaw(&self, line: &str) -> Flaw {
        let (found, wanted) = (self.pieces(line).len(), self.columns.len());
        self.row(line).err().unwrap_or(Flaw::FieldCount { found, wanted })
    }
}
