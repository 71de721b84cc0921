//! A page is a title and a list of parts.

use gpuacct_views::calendar::Dates;
use gpuacct_views::delimited;
use gpuacct_views::table::{Cell, Table};
use maud::{Markup, html};
use serde::Serialize;
use serde_json::{Value, json};

use super::freshness::Source;
use super::grid::{Grid, TABLE_SORT, in_words};
use super::links;
use crate::error::Refusal;
use crate::portal::{Portal, Readers};
use crate::site::now;
use crate::visit::Visit;

pub const CSV: &str = "text/csv; charset=utf-8";

/// Gives the next rows of a long table, until there are none.
pub type NextRows = Box<dyn FnMut(&Portal, &Readers) -> rusqlite::Result<Option<Table>> + Send>;

pub enum Reply {
    Page(Page),
    File {
        name: String,
        kind: &'static str,
        content: Vec<u8>,
    },
    /// A change was made. A browser goes back to that page, and a script gets the answer.
    Done {
        back: String,
        answer: Value,
    },
    Elsewhere(String),
    /// A table that is sent as CSV while it is made.
    Rows {
        name: String,
        next: NextRows,
    },
}

pub struct Page {
    pub title: String,
    /// The browser loads such a page again by itself.
    pub is_live: bool,
    pub parts: Vec<Part>,
}

pub struct Part {
    /// Its key in JSON. A part without one is for people only.
    pub key: &'static str,
    /// A part without a title gets no card.
    pub title: String,
    pub hint: String,
    pub is_half: bool,
    /// The days that it is about.
    pub dates: Option<Dates>,
    pub body: Body,
}

pub enum Body {
    Grid(Grid),
    /// The script draws the rows as that kind of chart, with any further figures.
    Chart(&'static str, Grid, Value),
    /// The table has one row.
    Tiles(Grid),
    Other(Markup, Value),
}

impl Page {
    pub fn reply(
        title: impl Into<String>,
        parts: impl IntoIterator<Item = Part>,
    ) -> Result<Reply, Refusal> {
        Self::live_if(false, title, parts)
    }

    pub fn live_if(
        is_live: bool,
        title: impl Into<String>,
        parts: impl IntoIterator<Item = Part>,
    ) -> Result<Reply, Refusal> {
        Ok(Reply::Page(Self { title: title.into(), is_live, parts: parts.into_iter().collect() }))
    }

    pub fn of_text(title: &str, text: &str) -> Self {
        let parts = vec![Part::for_people("", html! { div.card { p { (text) } } })];
        Self { title: title.to_owned(), is_live: false, parts }
    }

    /// Sorts the table that the visitor has named, and gives it as CSV if they have asked for that.
    pub fn into_reply(mut self, visit: &Visit) -> Result<Reply, Refusal> {
        if let Some(asked) = visit.param(TABLE_SORT) {
            let (key, order) = asked.split_once('.').unwrap_or((asked, ""));
            // A live page may have lost the table since.
            if let Some(grid) = self
                .parts
                .iter_mut()
                .filter(|part| part.key == key)
                .find_map(|part| part.body.grid_mut())
            {
                grid.sort(TABLE_SORT, order)?;
            }
        }
        let Some(key) = visit.param("csv") else { return Ok(Reply::Page(self)) };
        let tables = || self.parts.iter().filter_map(|part| Some((part, part.body.grid()?)));
        let Some((part, Grid { table, whole_csv, if_empty, .. })) =
            tables().find(|(part, _)| part.key == key)
        else {
            let keys: Vec<_> = tables().map(|(part, _)| part.key).collect();
            return Err(Refusal::bad(format_args!(
                "`csv`: this page has no table {key}. It has: {}.",
                keys.join(", ")
            )));
        };
        if let Some(address) = whole_csv {
            return Ok(Reply::Elsewhere(address.clone()));
        }
        let mut content = Vec::new();
        delimited::csv(table, true, &visit.portal.site.zone, &mut content)
            .expect("writing to memory can't fail");
        Ok(Reply::File {
            name: csv_name(visit, [&self.title, key], part.dates, if_empty.source()),
            kind: CSV,
            content,
        })
    }
}

/// The name tells what a saved file can't: its period, or else when it was made, its currency, and
/// whether rows may be missing.
pub fn csv_name(
    visit: &Visit,
    [title, key]: [&str; 2],
    dates: Option<Dates>,
    source: Source,
) -> String {
    let time = dates.map_or_else(
        || format!("at-{}", in_words(visit, &Cell::Time(now()))),
        |Dates { first, last }| format!("{first}-to-{last}"),
    );
    // A file's name keeps only plain letters.
    let currency = match visit.config.rates.currency.as_str() {
        "€" => "EUR",
        "$" => "dollars",
        "£" => "pounds",
        "¥" => "yen",
        other => other,
    };
    format!(
        "{}.csv",
        Vec::from_iter(
            [title, key, &time, currency, source.doubt(visit).map_or("", |_| "may-be-incomplete")]
                .into_iter()
                .filter(|word| !word.is_empty())
        )
        .join("-")
    )
}

impl Body {
    pub fn grid(&self) -> Option<&Grid> {
        match self {
            Self::Grid(grid) | Self::Chart(_, grid, _) | Self::Tiles(grid) => Some(grid),
            Self::Other(..) => None,
        }
    }

    fn grid_mut(&mut self) -> Option<&mut Grid> {
        match self {
            Self::Grid(grid) | Self::Chart(_, grid, _) | Self::Tiles(grid) => Some(grid),
            Self::Other(..) => None,
        }
    }
}

impl Part {
    fn of(key: &'static str, title: &str, body: Body) -> Self {
        Self {
            key,
            title: title.to_owned(),
            hint: String::new(),
            is_half: false,
            dates: None,
            body,
        }
    }

    pub fn grid(key: &'static str, title: &str, grid: Grid) -> Self {
        Self::of(key, title, Body::Grid(grid))
    }

    pub fn chart(
        key: &'static str,
        title: &str,
        kind: &'static str,
        grid: Grid,
        more: Value,
    ) -> Self {
        Self::of(key, title, Body::Chart(kind, grid, more))
    }

    pub fn tiles(key: &'static str, table: Table, source: Source) -> Self {
        Self::of(key, "", Body::Tiles(Grid::of(table, source.none(""))))
    }

    pub fn both(key: &'static str, title: &str, markup: Markup, data: impl Serialize) -> Self {
        Self::of(key, title, Body::Other(markup, json!(data)))
    }

    pub fn for_people(title: &str, markup: Markup) -> Self {
        Self::both("", title, markup, ())
    }

    pub fn for_scripts(key: &'static str, data: impl Serialize) -> Self {
        Self::both(key, "", html! {}, data)
    }

    pub fn lines(key: &'static str, title: &str, lines: &[String], if_empty: &str) -> Self {
        let markup =
            html! { @for line in lines { p { (line) } } @if lines.is_empty() { p { (if_empty) } } };
        Self::both(key, title, markup, lines)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// Its links and its CSV's name then have that period.
    pub fn during(mut self, dates: Dates) -> Self {
        self.body.grid_mut().into_iter().for_each(|grid| grid.scope.extend(links::period(dates)));
        Self { dates: Some(dates), ..self }
    }

    /// Its column `state` has the states of nodes.
    pub fn of_nodes(mut self) -> Self {
        self.body.grid_mut().into_iter().for_each(|grid| grid.wording = super::wording::of_nodes);
        self
    }

    pub fn half(self) -> Self {
        Self { is_half: true, ..self }
    }
}
