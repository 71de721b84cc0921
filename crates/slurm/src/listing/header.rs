//! Finds a dump's header.

use std::io::Read;

use jiff::tz::TimeZone;

use super::columns::Column;
use super::layout::Layout;
use super::limits::{MAX_COLUMNS, MAX_LINES_BEFORE_HEADER, MAX_ROW_BYTES};
use super::lines::{Line, Lines};
use super::problem::{Flaw, Problem};
use crate::Error;

pub enum Beginning {
    Header(Box<Layout>),
    /// The file has no header, and this is its text so far.
    Json(String),
}

/// Reads up to the header, and takes what stands above it for titles.
pub fn find(lines: &mut Lines<impl Read>, zone: &TimeZone) -> Result<Beginning, Error> {
    let mut json: Option<String> = None;
    while let Some(line) = lines.read()? {
        let mut parts = line.text.split('\r').take(MAX_LINES_BEFORE_HEADER);
        if let Some(layout) = parts.find_map(|part| Layout::from_header(part, zone)) {
            return Ok(Beginning::Header(checked(layout, &line)?.into()));
        }
        if json.is_some() || line.text.starts_with('{') {
            *json.get_or_insert_default() += &(line.text + "\n");
        }
        if line.number == MAX_LINES_BEFORE_HEADER
            || json.as_ref().map(String::len) > Some(MAX_ROW_BYTES)
        {
            break;
        }
    }
    Ok(Beginning::Json(json.ok_or(Problem::NoHeader)?))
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
