//! Finds a dump's header.

use std::io::Read;

use jiff::tz::TimeZone;

use super::columns::Column;
use super::layout::Layout;
use super::limits::{MAX_COLUMNS, MAX_LINES_BEFORE_HEADER};
use super::lines::{Line, Lines};
use super::problem::{Flaw, Problem};
use crate::Error;

/// Reads up to the header, and takes what stands above it for titles.
pub fn find(lines: &mut Lines<impl Read>, zone: &TimeZone) -> Result<Layout, Error> {
    let mut problem = Problem::NoHeader;
    while let Some(line) = lines.read()?.filter(|line| line.number <= MAX_LINES_BEFORE_HEADER) {
        let mut parts = line.text.split('\r').take(MAX_LINES_BEFORE_HEADER);
        if let Some(layout) = parts.find_map(|part| Layout::from_header(part, zone)) {
            return Ok(checked(layout, &line)?);
        }
        if line.number == 1 && line.text.starts_with('{') {
            problem = Problem::Json;
        }
    }
    Err(problem.into())
}

fn checked(layout: Layout, header: &Line) -> Result<Layout, Problem> {
    if header.text.contains('\r') {
        Err(Problem::BareCarriageReturns)
    } else if layout.columns.len() > MAX_COLUMNS {
        Err(Flaw::TooManyColumns.in_line(header.number))
    } else if layout.columns.place(Column::AdminComment).is_none() {
        Err(Problem::NoAdminComment)
    } else {
        Ok(layout)
    }
}
