//! A table as HTML. Each name in it is a link, by its column's key.

use std::cmp::Ordering;

use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};
use gpuacct_views::words;
use maud::{Markup, html};

use super::links;
use crate::error::Refusal;
use crate::visit::Visit;

/// A phone shows only the columns below this rank.
const WIDE_RANK: u8 = 2;
const MOST_IN_A_CELL: usize = 12;

pub struct Grid {
    pub table: Table,
    pub if_empty: &'static str,
    /// The filters that its links to jobs keep.
    pub scope: Vec<(&'static str, String)>,
    /// If this is set, it is the present order, and the headings are links that change it.
    pub order: Option<String>,
    /// Tells by a column's key whether it can be sorted by.
    pub sortable: fn(&str) -> bool,
    /// JSON and CSV have all rows, and the page only so many.
    pub most_shown: Option<usize>,
    pub footer: Markup,
}

impl Grid {
    pub fn of(table: Table, if_empty: &'static str) -> Self {
        let (scope, order, most_shown, footer) = Default::default();
        Self { table, if_empty, scope, order, sortable: |_| true, most_shown, footer }
    }

    pub fn within(self, scope: &[(&'static str, String)]) -> Self {
        Self { scope: scope.to_vec(), ..self }
    }

    pub fn showing(self, rows: usize) -> Self {
        Self { most_shown: Some(rows), ..self }
    }

    /// Sorts it as the visitor asks. Names sort as people count, so n2 comes before n10.
    pub fn sortable(mut self, visit: &Visit, usual: &str) -> Result<Self, Refusal> {
        let order = visit.param("sort").unwrap_or(usual);
        let (key, is_falling) = order.strip_prefix('-').map_or((order, false), |key| (key, true));
        let place =
            self.table.place(key).map_err(|why| Refusal::bad(format_args!("`sort`: {why}.")))?;
        self.table.rows.sort_by(|a, b| {
            let rising = match (&a[place], &b[place]) {
                (a @ Cell::Unknown, b) | (a, b @ Cell::Unknown) => {
                    return (*a == Cell::Unknown).cmp(&(*b == Cell::Unknown));
                }
                (Cell::Text(a), Cell::Text(b)) => alphanumeric_sort::compare_str(a, b),
                (a, b) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
            };
            if is_falling { rising.reverse() } else { rising }
        });
        Ok(Self { order: Some(order.to_owned()), ..self })
    }

    fn get<'a>(&self, row: &'a [Cell], key: &str) -> Option<&'a Cell> {
        row.get(self.table.columns.iter().position(|column| column.key == key)?)
    }

    fn hours(&self, row: &[Cell], key: &str) -> f64 {
        if let Some(Cell::Figure(hours)) = self.get(row, key) { *hours } else { 0.0 }
    }

    pub fn link_of(&self, visit: &Visit, row: &[Cell], place: usize) -> Option<String> {
        let Cell::Text(name) = &row[place] else { return None };
        match (self.table.columns[place].key, self.get(row, "start")) {
            ("job", Some(&Cell::Time(start))) => {
                Some(links::to_job(visit, self.cluster_of(row), name, Some(start)))
            }
            (key, _) => links::to(visit, key, name, &self.scope_of(row)),
        }
    }

    fn cluster_of<'a>(&self, row: &'a [Cell]) -> Option<&'a str> {
        if let Cell::Text(name) = self.get(row, "cluster")? { Some(name) } else { None }
    }

    fn scope_of(&self, row: &[Cell]) -> Vec<(&'static str, String)> {
        self.scope
            .iter()
            .cloned()
            .chain(self.cluster_of(row).map(|name| ("cluster", name.to_owned())))
            .collect()
    }

    pub fn html(&self, visit: &Visit, label: &str) -> Markup {
        let Table { columns, rows, notes } = &self.table;
        let shown = &rows[..rows.len().min(self.most_shown.unwrap_or(usize::MAX))];
        let in_sight: Vec<_> =
            columns.iter().enumerate().filter(|(_, column)| column.rank != DATA_ONLY).collect();
        let is_number: Vec<_> = (0..columns.len())
            .map(|place| shown.iter().any(|row| row[place].is_number()))
            .collect();
        let has_bars = columns.iter().any(|column| column.key == "worked_gpu_hours");
        let most = shown
            .iter()
            .map(|row| self.hours(row, "allocated_gpu_hours"))
            .fold(f64::MIN_POSITIVE, f64::max);
        html! {
            @if rows.is_empty() { p { (self.if_empty) } } @else {
                div.scroll tabindex="0" role="group" aria-label=(label) { table {
                    thead { tr {
                        @for &(place, column) in &in_sight { (self.heading(visit, column, is_number[place])) }
                        @if has_bars { th.wide { "GPU time" } }
                    } }
                    tbody { @for row in shown { tr {
                        @for &(place, column) in &in_sight {
                            td class={ (column.key) @if is_number[place] { " number" } @if column.rank >= WIDE_RANK { " wide" } } { (self.cell(visit, row, place)) }
                        }
                        @if has_bars { td.wide { (self.bar(visit, row, most)) } }
                    } } }
                } }
            }
            @if shown.len() < rows.len() { p.soft { "These are the first " (shown.len()) " of " (rows.len()) " rows. The CSV has all." } }
            @for note in notes { p.soft { (note) } }
            (self.footer)
        }
    }

    fn heading(&self, visit: &Visit, column: &Column, is_number: bool) -> Markup {
        let (text, key, falling) =
            (column.heading.replace('\n', " "), column.key, format!("-{}", column.key));
        let order = self.order.as_deref().filter(|_| (self.sortable)(key));
        let way = [(key, "ascending"), (&falling, "descending")]
            .into_iter()
            .find(|(name, _)| order == Some(name));
        let (first, second) = if is_number || key == "end" {
            (falling.as_str(), key)
        } else {
            (key, falling.as_str())
        };
        let next = if order == Some(first) { second } else { first };
        html! {
            th.number[is_number].wide[column.rank >= WIDE_RANK] scope="col" aria-sort=[way.map(|(_, way)| way)] {
                @if order.is_some() { a href=(visit.again_with(&[("sort", next), ("page", ""), ("queue_page", "")])) { (text) } } @else { (text) }
            }
        }
    }

    fn cell(&self, visit: &Visit, row: &[Cell], place: usize) -> Markup {
        let key = self.table.columns[place].key;
        let linked = |link: Option<String>, text: &str| {
            html! {
                @if let Some(link) = link { a href=(link) { bdi { (text) } } } @else { bdi { (text) } }
            }
        };
        match &row[place] {
            Cell::Text(name) if key == "verdict" => {
                html! { span.badge.(name) { (name.replace('_', " ")) } }
            }
            Cell::Text(text) => linked(self.link_of(visit, row, place), text),
            Cell::List(names) => html! { span.wrapping {
                @for (nth, name) in names.iter().take(MOST_IN_A_CELL).enumerate() {
                    @if nth > 0 { ", " }
                    (linked(links::to(visit, key, name, &self.scope_of(row)), name))
                }
                @if names.len() > MOST_IN_A_CELL { " and " (names.len() - MOST_IN_A_CELL) " more" }
            } },
            Cell::Unknown => html! { span.missing title="unknown" { "–" } },
            cell => html! { (in_words(visit, cell)) },
        }
    }

    /// It leads where the row's name does, so a keyboard needs no stop at it.
    fn bar(&self, visit: &Visit, row: &[Cell], most: f64) -> Markup {
        let ends = [
            ("unmeasured", "allocated_gpu_hours"),
            ("idle", "measured_gpu_hours"),
            ("waiting", "busy_gpu_hours"),
            ("busy", "worked_gpu_hours"),
        ];
        html! { a.bar href=[self.link_of(visit, row, 0)] tabindex="-1" aria-hidden="true" { svg width="100%" height="10" {
            @for (kind, key) in ends { rect.(kind) height="10" width=(format!("{:.1}%", self.hours(row, key) / most * 100.0)) {} }
        } } }
    }
}

pub fn in_words(visit: &Visit, cell: &Cell) -> String {
    words::in_words(cell, &visit.config.rates.currency, &visit.portal.site.zone)
}
