//! A page is a title and a list of parts.

use gpuacct_views::delimited;
use gpuacct_views::table::Table;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::{Value, json};

use super::grid::Grid;
use crate::error::Refusal;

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
    pub body: Body,
}

pub enum Body {
    Grid(Grid),
    /// The script draws the rows as that kind of chart.
    Chart(&'static str, Grid),
    /// The table has one row.
    Tiles(Table),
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

    pub fn csv(&self, key: &str, zone: &TimeZone) -> Result<Reply, Refusal> {
        let tables = || {
            self.parts.iter().filter(|part| !part.key.is_empty()).filter_map(|part| {
                match &part.body {
                    Body::Grid(Grid { table, .. })
                    | Body::Chart(_, Grid { table, .. })
                    | Body::Tiles(table) => Some((part.key, table)),
                    Body::Other(..) => None,
                }
            })
        };
        let Some((_, table)) = tables().find(|(known, _)| *known == key) else {
            let keys: Vec<_> = tables().map(|(key, _)| key).collect();
            return Err(Refusal::bad(format_args!(
                "This page has no table `{key}`. It has: {}.",
                keys.join(", ")
            )));
        };
        let mut content = Vec::new();
        delimited::csv(table, true, zone, &mut content).expect("writing to memory can't fail");
        Ok(Reply::File {
            name: format!("{}-{key}.csv", self.title),
            kind: "text/csv; charset=utf-8",
            content,
        })
    }
}

impl Part {
    fn of(key: &'static str, title: &str, body: Body) -> Self {
        Self { key, title: title.to_owned(), hint: String::new(), is_half: false, body }
    }

    pub fn grid(key: &'static str, title: &str, grid: Grid) -> Self {
        Self::of(key, title, Body::Grid(grid))
    }

    pub fn chart(key: &'static str, title: &str, kind: &'static str, grid: Grid) -> Self {
        Self::of(key, title, Body::Chart(kind, grid))
    }

    pub fn tiles(key: &'static str, table: Table) -> Self {
        Self::of(key, "", Body::Tiles(table))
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

    pub fn half(self) -> Self {
        Self { is_half: true, ..self }
    }
}
