//! Tables for people: as wide as the terminal at most, and in colour only where that is welcome.

use std::env;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use gpuacct_advice::columns::{Align, GAP, line_up};
use gpuacct_advice::{TimeZone, format};
use gpuacct_views::table::{Cell, DATA_ONLY, Table};
use unicode_width::UnicodeWidthStr;

/// Rows are lined up in batches, so that a long table isn't held twice.
const ROWS_AT_ONCE: usize = 500;
/// Longer text is cut even where there is room, so that one long name doesn't push out columns.
const WIDEST_TEXT: usize = 40;
/// Text is cut to this width before any column is dropped, and to the next one when none can be.
const SHORT_TEXT: usize = 20;
const SHORTEST_TEXT: usize = 6;

#[derive(Clone, Copy)]
pub enum Tone {
    Heading,
    Good,
    Doubtful,
    Bad,
}

pub struct Terminal {
    /// A pipe or a file has no width.
    width: Option<usize>,
    has_colour: bool,
}

struct Laid<'a> {
    heading: [&'static str; 2],
    rank: u8,
    is_number: bool,
    may_be_cut: bool,
    width: usize,
    cells: Vec<(String, &'a Cell)>,
}

impl Terminal {
    pub fn of_stdout() -> Self {
        let is_terminal = io::stdout().is_terminal();
        let told =
            env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|&width| width > 0);
        let measured =
            || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let is_refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { width: told.or_else(measured), has_colour: is_terminal && !is_refused }
    }

    pub fn paint(&self, tone: Tone, text: &str) -> String {
        let style = match tone {
            _ if !self.has_colour => Style::new(),
            Tone::Heading => Style::new().bold(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Doubtful => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{text}{style:#}")
    }

    /// Breaks prose into lines between words, and indents each line but the first.
    pub fn wrap(&self, text: &str, indent: usize) -> String {
        let room = self.width.unwrap_or(usize::MAX).saturating_sub(indent).max(SHORT_TEXT);
        let (mut lines, mut line) = (Vec::new(), String::new());
        for word in format::name(text, usize::MAX).split(' ') {
            if !line.is_empty() && line.width() + 1 + word.width() > room {
                lines.push(std::mem::take(&mut line));
            }
            line += if line.is_empty() { "" } else { " " };
            line += word;
        }
        lines.push(line);
        lines.join(&format!("\n{:indent$}", ""))
    }

    pub fn print(&self, table: &Table, zone: &TimeZone, out: &mut impl Write) -> io::Result<()> {
        self.print_parts(table, false, zone, out)
    }

    /// Prints the rows with no headings and no notes.
    pub fn print_rows(
        &self,
        table: &Table,
        zone: &TimeZone,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.print_parts(table, true, zone, out)
    }

    fn print_parts(
        &self,
        table: &Table,
        is_bare: bool,
        zone: &TimeZone,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut columns = lay_out(table, zone);
        let all = columns.len();
        self.fit(&mut columns);
        let align = |column: &Laid| if column.is_number { Align::Right } else { Align::Left };
        let shapes: Vec<_> = columns.iter().map(|column| (column.width, align(column))).collect();
        let cells = |text: &dyn Fn(&Laid) -> String| {
            columns.iter().map(|column| format::name(&text(column), column.width)).collect()
        };
        let used =
            (0..2).filter(|&nth| columns.iter().any(|column| !column.heading[nth].is_empty()));
        if !is_bare {
            for heading in
                line_up(&shapes, used.map(|nth| cells(&|column| column.heading[nth].to_owned())))
            {
                writeln!(out, "{}", self.paint(Tone::Heading, &heading))?;
            }
            let rule = cells(&|column| "-".repeat(column.width));
            writeln!(out, "{}", line_up(&shapes, [rule].into_iter()).concat())?;
        }
        for batch in (0..table.rows.len()).collect::<Vec<_>>().chunks(ROWS_AT_ONCE) {
            let rows = batch.iter().map(|&row| cells(&|column| column.cells[row].0.clone()));
            for (&row, line) in batch.iter().zip(line_up(&shapes, rows)) {
                writeln!(out, "{}", self.paint_row(line, &columns, row))?;
            }
        }
        if is_bare {
            return Ok(());
        }
        let hidden = (columns.len() < all).then(|| {
            format!(
                "{} left out for want of room; --csv has all.",
                format::count((all - columns.len()) as u64, "column")
            )
        });
        table
            .notes
            .iter()
            .chain(&hidden)
            .try_for_each(|note| writeln!(out, "{}", self.wrap(note, 0)))
    }

    /// Colour is added last, because its escapes take no room. Of two cells with one text, the
    /// later is painted: users' names stand before the columns that have a tone.
    fn paint_row(&self, mut line: String, columns: &[Laid], row: usize) -> String {
        for column in columns {
            let (text, cell) = &column.cells[row];
            if let Some((tone, start)) = tone(column, cell).zip(line.rfind(text)) {
                line.replace_range(start..start + text.len(), &self.paint(tone, text));
            }
        }
        line
    }

    fn fit(&self, columns: &mut Vec<Laid>) {
        let Some(room) = self.width else { return };
        while columns.iter().map(|column| column.width + GAP).sum::<usize>() > room + GAP {
            let least_wanted = (0..columns.len()).max_by_key(|&nth| columns[nth].rank);
            let least_wanted = least_wanted.filter(|&nth| columns[nth].rank > 0);
            let widest = columns
                .iter_mut()
                .filter(|column| column.may_be_cut)
                .max_by_key(|column| column.width);
            match (widest, least_wanted) {
                (Some(text), _) if text.width > SHORT_TEXT => text.width -= 1,
                (_, Some(nth)) => drop(columns.remove(nth)),
                (Some(text), _) if text.width > SHORTEST_TEXT => text.width -= 1,
                _ => return,
            }
        }
    }
}

fn lay_out<'a>(table: &'a Table, zone: &TimeZone) -> Vec<Laid<'a>> {
    let shown = table.columns.iter().enumerate().filter(|(_, column)| column.rank != DATA_ONLY);
    let laid = shown.map(|(place, column)| {
        let cells: Vec<_> =
            table.rows.iter().map(|row| (text(&row[place], zone), &row[place])).collect();
        let heading: [&str; 2] =
            column.heading.split_once('\n').unwrap_or(("", column.heading)).into();
        let widths = cells.iter().map(|(text, _)| text.width()).chain(heading.map(str::len));
        Laid {
            heading,
            rank: column.rank,
            is_number: cells.iter().any(|(_, cell)| cell.is_number()),
            may_be_cut: cells.iter().any(|(_, cell)| matches!(cell, Cell::Text(_) | Cell::List(_))),
            width: widths.max().unwrap_or_default(),
            cells,
        }
    });
    laid.collect()
}

fn text(cell: &Cell, zone: &TimeZone) -> String {
    match *cell {
        Cell::Unknown => "-".to_owned(),
        Cell::Text(ref text) => format::name(text, WIDEST_TEXT),
        Cell::List(ref texts) => format::name(&texts.join(","), WIDEST_TEXT),
        Cell::Count(count) => count.to_string(),
        Cell::Figure(value) => format::figure(value),
        // What is left of a difference between equal sums is no change.
        Cell::Change(value) if value.abs() < 1e-5 => "0".to_owned(),
        Cell::Change(value) => {
            format!("{}{}", if value < 0.0 { '-' } else { '+' }, format::figure(value.abs()))
        }
        Cell::Percent(pct) => format!("{pct} %"),
        Cell::Money(amount) => format::amount(amount),
        Cell::Cents(cents) => format::amount(cents as f64 / 100.0),
        Cell::Bytes(bytes) => format::size(bytes),
        Cell::Time(secs) => format::or_unknown(format::time(secs, zone)),
        Cell::Seconds(secs) => format::duration(secs),
    }
}

fn tone(column: &Laid, cell: &Cell) -> Option<Tone> {
    let Cell::Text(word) = cell else { return None };
    match (column.heading[1], word.as_str()) {
        ("Verdict", "efficient") => Some(Tone::Good),
        ("Verdict", "wasteful") => Some(Tone::Doubtful),
        ("Verdict", "hardware_fault" | "failed") | ("Blame", "hardware") => Some(Tone::Bad),
        _ => None,
    }
}
