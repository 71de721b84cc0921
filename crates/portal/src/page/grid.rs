//! A table as HTML. Each name in it is a link, by its column's key.

use std::cmp::Ordering;

use gpuacct_record::Part;
use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};
use gpuacct_views::{TOTAL, words};
use maud::{Markup, html};

use super::freshness::IfEmpty;
use super::links::{self, Scope};
use super::terms;
use super::wording::{self, Wording};
use crate::error::Refusal;
use crate::visit::Visit;

/// A phone shows only the columns below this rank.
const WIDE_RANK: u8 = 2;
const MOST_IN_A_CELL: usize = 12;
/// This parameter sorts any table of a page, as in `by_user.-jobs`.
pub const TABLE_SORT: &str = "table_sort";

pub struct Grid {
    pub table: Table,
    pub if_empty: IfEmpty,
    /// The filters that its links keep.
    pub scope: Scope,
    /// A column's key, with a minus before it for a falling order.
    pub order: Option<String>,
    /// The page's parameter `sort` gives its order.
    pub is_main: bool,
    pub wording: Wording,
    /// JSON and CSV have all rows, and the page only so many.
    pub most_shown: Option<usize>,
    /// If its rows are only the first of a list of jobs, this is the address of that list's CSV.
    pub whole_csv: Option<String>,
    pub footer: Markup,
}

impl Grid {
    pub fn of(table: Table, if_empty: IfEmpty) -> Self {
        let (scope, order, is_main, most_shown, whole_csv, footer) = Default::default();
        Self {
            table,
            if_empty,
            scope,
            order,
            is_main,
            wording: wording::usual,
            most_shown,
            whole_csv,
            footer,
        }
    }

    pub fn within(mut self, filters: &[(&'static str, &str)]) -> Self {
        self.scope.extend(
            filters
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|&(name, value)| (name, value.to_owned())),
        );
        self
    }

    /// `table` is the key of the list's table, which those filters give.
    pub fn first_of(self, visit: &Visit, table: &str, filters: &[(&str, &str)]) -> Self {
        let no_period =
            [("from", "")].into_iter().filter(|_| filters.iter().all(|(name, _)| *name != "from"));
        let params: Vec<_> =
            filters.iter().copied().chain(no_period).chain([("csv", table)]).collect();
        Self { whole_csv: Some(visit.link(&["jobs"], &params)), ..self }
    }

    pub fn showing(self, rows: usize) -> Self {
        Self { most_shown: Some(rows), ..self }
    }

    /// Makes it the page's main table, and sorts it as the visitor asks.
    pub fn sortable(mut self, visit: &Visit, usual: &str) -> Result<Self, Refusal> {
        self.sort("sort", visit.param("sort").unwrap_or(usual))?;
        Ok(Self { is_main: true, ..self })
    }

    /// Names sort as people count, so n2 comes before n10. The unknown stays last, and a total after that.
    pub fn sort(&mut self, param: &str, order: &str) -> Result<(), Refusal> {
        let (key, is_falling) = order.strip_prefix('-').map_or((order, false), |key| (key, true));
        self.order = Some(order.to_owned());
        if self.table.columns.is_empty() {
            return Ok(());
        }
        let place =
            self.table.place(key).map_err(|why| Refusal::bad(format_args!("`{param}`: {why}.")))?;
        let lateness = |row: &[Cell]| {
            (matches!(&row[0], Cell::Text(name) if name == TOTAL), row[place] == Cell::Unknown)
        };
        self.table.rows.sort_by(|a, b| {
            let rising = match (&a[place], &b[place]) {
                (Cell::Text(a), Cell::Text(b)) => alphanumeric_sort::compare_str(a, b),
                (a, b) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
            };
            lateness(a).cmp(&lateness(b)).then(if is_falling { rising.reverse() } else { rising })
        });
        Ok(())
    }

    pub fn in_sight(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.table.columns.iter().enumerate().filter(|(_, column)| column.rank != DATA_ONLY)
    }

    fn get<'a>(&self, row: &'a [Cell], key: &str) -> Option<&'a Cell> {
        row.get(self.table.columns.iter().position(|column| column.key == key)?)
    }

    fn text<'a>(&self, row: &'a [Cell], key: &str) -> Option<&'a str> {
        if let Cell::Text(text) = self.get(row, key)? { Some(text) } else { None }
    }

    fn hours(&self, row: &[Cell], key: &str) -> f64 {
        if let Some(Cell::Figure(hours)) = self.get(row, key) { *hours } else { 0.0 }
    }

    pub fn link_of(&self, visit: &Visit, row: &[Cell], place: usize) -> Option<String> {
        let Cell::Text(name) = &row[place] else { return None };
        match (self.table.columns[place].key, self.get(row, "start")) {
            ("job", Some(&Cell::Time(start))) => {
                Some(links::to_job(visit, self.text(row, "cluster"), name, Some(start)))
            }
            (key, _) => links::to(visit, key, name, &self.scope_of(row, key)),
        }
    }

    /// A link keeps what else its row is about.
    fn scope_of(&self, row: &[Cell], key: &str) -> Scope {
        let mut scope = self.scope.clone();
        scope.extend(self.text(row, "cluster").map(|name| ("cluster", name.to_owned())));
        scope.extend(
            self.text(row, "user")
                .filter(|_| matches!(key, "month" | "mostly"))
                .map(|name| ("user", name.to_owned())),
        );
        if let Some(days) = self.text(row, "month").and_then(links::days_of_month) {
            scope.retain(|(name, _)| !["from", "to"].contains(name));
            scope.extend(links::period(days));
        }
        scope
    }

    /// `key` is the table's on its page.
    pub fn html(&self, visit: &Visit, key: &str, label: &str) -> Markup {
        let Table { columns, rows, notes } = &self.table;
        let shown = &rows[..rows.len().min(self.most_shown.unwrap_or(usize::MAX))];
        let in_sight: Vec<_> = self.in_sight().collect();
        let is_number: Vec<_> = (0..columns.len())
            .map(|place| shown.iter().any(|row| row[place].is_number()))
            .collect();
        let has_bars = columns.iter().any(|column| column.key == "worked_gpu_hours");
        let most = shown
            .iter()
            .map(|row| self.hours(row, "allocated_gpu_hours"))
            .fold(f64::MIN_POSITIVE, f64::max);
        // A live page knows a row again by this.
        let identity = |row: &[Cell]| {
            Vec::from_iter(
                [row.first(), self.get(row, "gpu"), self.get(row, "cluster")]
                    .into_iter()
                    .flatten()
                    .map(|cell| in_words(visit, cell)),
            )
            .join(" ")
        };
        html! {
            @if rows.is_empty() { p { (self.if_empty.words(visit)) } } @else {
                div.scroll tabindex="0" role="group" aria-label=(label) { table {
                    thead { tr {
                        @for &(place, column) in &in_sight { (self.heading(visit, key, column, is_number[place])) }
                        @if has_bars { th.wide { "GPU time" } }
                    } }
                    tbody { @for row in shown { tr data-key=(identity(row)) {
                        @for &(place, column) in &in_sight {
                            td class={ (column.key) @if is_number[place] { " number" } @if column.rank >= WIDE_RANK { " wide" } } { (self.cell(visit, row, place)) }
                        }
                        @if has_bars { td.wide { (self.bar(visit, row, most)) } }
                    } } }
                } }
            }
            @if shown.len() < rows.len() { p.soft { "These are the first " (shown.len()) " rows. The CSV has " @if self.whole_csv.is_some() { "all" } @else { (rows.len()) } "." } }
            @for note in notes { p.soft { (note) } }
            (self.footer)
        }
    }

    fn heading(&self, visit: &Visit, table: &str, column: &Column, is_number: bool) -> Markup {
        let (key, falling, order) = (column.key, format!("-{}", column.key), self.order.as_deref());
        let way = [(key, "ascending"), (&falling, "descending")]
            .into_iter()
            .find(|(name, _)| order == Some(name));
        let (first, second) = if is_number || key == "end" {
            (falling.as_str(), key)
        } else {
            (key, falling.as_str())
        };
        let next = if order == Some(first) { second } else { first };
        let link = if self.is_main {
            visit.again_from_the_start(&[("sort", next)])
        } else {
            visit.again_with(&[(TABLE_SORT, &format!("{table}.{next}"))])
        };
        html! {
            th.number[is_number].wide[column.rank >= WIDE_RANK] scope="col" title=[terms::meaning(key)] aria-sort=[way.map(|(_, way)| way)] {
                a href={ (link) "#" (table) } { (wording::heading(column)) }
            }
        }
    }

    pub fn cell(&self, visit: &Visit, row: &[Cell], place: usize) -> Markup {
        let key = self.table.columns[place].key;
        let linked = |link: Option<String>, text: &str| {
            let worded = (self.wording)(key, text);
            let text = worded.as_deref().unwrap_or(text);
            html! { @if let Some(link) = link { a href=(link) { bdi { (text) } } } @else { bdi { (text) } } }
        };
        match &row[place] {
            Cell::Text(name) if key == "verdict" => {
                let [tone, words] =
                    ["tone", "outcome"].map(|key| self.text(row, key).unwrap_or(name));
                html! { span.badge.(tone) { (words) } }
            }
            Cell::Text(text) => linked(self.link_of(visit, row, place), text),
            Cell::List(names) => html! { span.wrapping {
                @for (nth, name) in names.iter().take(MOST_IN_A_CELL).enumerate() {
                    @if nth > 0 { ", " }
                    (linked(links::to(visit, key, name, &self.scope_of(row, key)), name))
                }
                @if names.len() > MOST_IN_A_CELL { " and " (names.len() - MOST_IN_A_CELL) " more" }
            } },
            Cell::Unknown => html! { span.missing title="unknown" { "–" } },
            cell => html! { (figure_in_words(visit, key, cell)) },
        }
    }

    /// It leads where the row's name does, so a keyboard needs no stop at it.
    fn bar(&self, visit: &Visit, row: &[Cell], most: f64) -> Markup {
        let widths = Part::ALL
            .map(|part| self.hours(row, &format!("{}_gpu_hours", part.name())) / most * 100.0);
        html! { a.bar href=[self.link_of(visit, row, 0)] tabindex="-1" aria-hidden="true" { svg width="100%" height="10" {
            @for (nth, part) in Part::ALL.into_iter().enumerate().filter(|&(nth, _)| widths[nth] > 0.0) {
                rect.(part_class(part)) height="10"
                    x=(format!("{:.1}%", widths[..nth].iter().sum::<f64>().abs())) width=(format!("{:.1}%", widths[nth])) {}
            }
        } } }
    }
}

/// Columns have `site` and `fault` as classes too.
pub fn part_class(part: Part) -> &'static str {
    match part {
        Part::Site => "site-time",
        Part::Fault => "fault-time",
        other => other.name(),
    }
}

pub fn in_words(visit: &Visit, cell: &Cell) -> String {
    words::in_words(cell, &visit.config.rates.currency, &visit.portal.site.zone)
}

/// An iteration may take a few milliseconds, and those matter.
pub fn figure_in_words(visit: &Visit, key: &str, cell: &Cell) -> String {
    match *cell {
        Cell::Figure(secs) if key == "iteration_secs" => gpuacct_advice::format::figure(secs),
        _ => in_words(visit, cell),
    }
}
