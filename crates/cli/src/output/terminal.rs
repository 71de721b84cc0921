//! Tables for people: as wide as the terminal at most, and in colour only where that is welcome.

use std::env;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use gpuacct_report::{TimeZone, format};
use gpuacct_review::table::{Cell, DATA_ONLY, Table};
use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;
/// Longer text is cut even where there is room, so that one long name doesn't push out columns.
const WIDEST_TEXT: usize = 40;
/// What text gives up before a column does, and the least that it keeps in the end.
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
    /// Unknown for a pipe or a file.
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
        let told = env::var("COLUMNS").ok().and_then(|it| it.parse().ok()).filter(|&it| it > 0);
        let measured =
            || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let is_refused = env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty())
            || env::var_os("TERM").is_some_and(|it| it == "dumb");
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

    /// Prose, broken between words. Each line but the first is indented.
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
        let mut columns = lay_out(table, zone);
        let all = columns.len();
        self.fit(&mut columns);
        let line = |cell: &dyn Fn(&Laid) -> (String, Option<Tone>)| {
            let padded = |column: &Laid| {
                let (text, tone) = cell(column);
                let text = format::name(&text, column.width);
                let room = " ".repeat(column.width.saturating_sub(text.width()));
                let text = tone
                    .filter(|_| !text.is_empty())
                    .map_or(text.clone(), |it| self.paint(it, &text));
                if column.is_number { room + &text } else { text + &room }
            };
            columns
                .iter()
                .map(padded)
                .collect::<Vec<_>>()
                .join(&" ".repeat(GAP))
                .trim_end()
                .to_owned()
        };
        for nth in (0..2).filter(|&nth| columns.iter().any(|it| !it.heading[nth].is_empty())) {
            writeln!(out, "{}", line(&|it| (it.heading[nth].to_owned(), Some(Tone::Heading))))?;
        }
        writeln!(out, "{}", line(&|it| ("-".repeat(it.width), None)))?;
        for row in 0..table.rows.len() {
            writeln!(out, "{}", line(&|it| (it.cells[row].0.clone(), tone(it, it.cells[row].1))))?;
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

    fn fit(&self, columns: &mut Vec<Laid>) {
        let Some(room) = self.width else { return };
        while columns.iter().map(|it| it.width + GAP).sum::<usize>() > room + GAP {
            let least_wanted = (0..columns.len()).max_by_key(|&nth| columns[nth].rank);
            let least_wanted = least_wanted.filter(|&nth| columns[nth].rank > 0);
            let widest = columns.iter_mut().filter(|it| it.may_be_cut).max_by_key(|it| it.width);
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
        Cell::Percent(pct) => format!("{pct} %"),
        Cell::Money(amount) => format::amount(amount),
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
        ("Verdict", "hardware_fault") | ("Blame", "hardware") => Some(Tone::Bad),
        _ => None,
    }
}
