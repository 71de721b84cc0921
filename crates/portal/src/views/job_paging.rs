//! A list of jobs page by page, by number or by cursor, or whole as CSV.

use std::collections::HashSet;

use gpuacct_advice::format::{count, gpu_time};
use gpuacct_views::table::Cell;
use maud::html;

use super::job_rows;
use crate::error::Refusal;
use crate::page::grid::{Grid, in_words};
use crate::page::{Reply, Source};
use crate::store::search::{Found, MOST_JOBS, Order, Search};
use crate::store::stored::time_of_key;
use crate::store::words;
use crate::visit::Visit;

const USUAL_LIMIT: usize = 25;
const MOST_ON_A_PAGE: usize = 1000;
const ROWS_IN_A_PIECE: usize = 200;
const START: &str = "start";

pub struct List {
    /// It is absent for the queue in a period that has not begun.
    pub search: Option<Search>,
    pub is_queued: bool,
    pub order: Order,
}

pub struct Paged {
    pub grid: Grid,
    pub found: Found,
    pub next_cursor: Option<String>,
}

impl List {
    fn found(&self, visit: &Visit) -> Result<Found, Refusal> {
        let (Some(search), db) = (&self.search, visit.db.jobs(self.is_queued)) else {
            return Ok(Found::default());
        };
        let mut found = search.run(db, self.order)?;
        // The jobs that run were submitted before the thousands that wait behind them.
        if self.is_queued && found.is_cut && self.order == Order::LATEST_START {
            let running = search.clone().with(&words::STATE, "RUNNING").run(db, self.order)?.keys;
            let known = HashSet::<_>::from_iter(&running);
            found.keys.retain(|key| !known.contains(key));
            found.keys.splice(..0, running);
        }
        Ok(found)
    }

    /// More jobs than can be sorted come in the order of their keys, the latest first.
    pub fn csv(self, visit: &Visit, name: String) -> Result<Reply, Refusal> {
        let Found { keys, is_cut, .. } = self.found(visit)?;
        let (search, mut sorted) = (self.search.filter(|_| is_cut), keys.into_iter());
        let (is_falling, mut after, mut is_done) =
            (self.order.column.is_some() || self.order.is_falling, None, false);
        let next = move |portal: &_, db: &crate::portal::Readers| {
            let keys = match &search {
                _ if is_done => return Ok(None),
                Some(search) => {
                    let (keys, next) =
                        search.walk(db.jobs(self.is_queued), after, is_falling, ROWS_IN_A_PIECE)?;
                    (after, is_done) = (next, next.is_none());
                    keys
                }
                None => {
                    is_done = sorted.len() <= ROWS_IN_A_PIECE;
                    sorted.by_ref().take(ROWS_IN_A_PIECE).collect()
                }
            };
            job_rows::table(portal, db, self.is_queued, &keys).map(Some)
        };
        Ok(Reply::Rows { name, next: Box::new(next) })
    }

    pub fn page(&self, visit: &Visit) -> Result<Paged, Refusal> {
        let [page_param, cursor_param] =
            if self.is_queued { ["queue_page", "queue_cursor"] } else { ["page", "cursor"] };
        let (limit, page) =
            (visit.number("limit")?.unwrap_or(USUAL_LIMIT), visit.number::<usize>(page_param)?);
        if !(1..=MOST_ON_A_PAGE).contains(&limit) || page == Some(0) {
            return Err(Refusal::bad(format_args!(
                "Pages count from 1, and have a `limit` of 1 to {MOST_ON_A_PAGE} jobs."
            )));
        }
        let cursor = visit.param(cursor_param);
        if cursor.is_some() && (self.order.column.is_some() || page.is_some()) {
            return Err(Refusal::bad(format_args!(
                "`{cursor_param}` goes with no `{page_param}`, and with no `sort` but end or -end."
            )));
        }
        let bad_cursor = |_| {
            Refusal::bad(format_args!(
                "`{cursor_param}` takes {START}, or what the last answer gave under next."
            ))
        };
        let after = cursor
            .filter(|cursor| *cursor != START)
            .map(|cursor| i64::from_str_radix(cursor, 16))
            .transpose()
            .map_err(bad_cursor)?;
        let found = self.found(visit)?;
        let (all, walks) =
            (found.keys.len(), cursor.is_some() || (page.is_none() && self.order == Order::LATEST));
        let (shown, next) = match self.search.as_ref().filter(|_| walks) {
            Some(search) => {
                search.walk(visit.db.jobs(self.is_queued), after, self.order.is_falling, limit)?
            }
            None => (
                found.keys.chunks(limit).nth(page.unwrap_or(1) - 1).unwrap_or_default().to_vec(),
                None,
            ),
        };
        let mut table = job_rows::for_people(visit, self.is_queued, &shown)?;
        table.notes.extend((found.is_cut && !walks).then(|| match found.least_wasted_secs {
            Some(secs) => format!("More jobs match than are listed. All that wasted {} or more are here, and the CSV has all, the latest first.", gpu_time(secs)),
            None => format!("This covers only the latest {MOST_JOBS} jobs. To reach others, set a period or a filter. The CSV has all, the latest first."),
        }));
        let stopped_at = next
            .filter(|_| shown.len() < limit)
            .map(|key| in_words(visit, &Cell::Time(time_of_key(key))));
        table.notes.extend(
            stopped_at.as_ref().map(|time| {
                format!("The search has come as far as {time}. Go on to look further.")
            }),
        );
        let (next_cursor, page, pages) =
            (next.map(|key| format!("{key:x}")), page.unwrap_or(1), all.div_ceil(limit));
        let to = |param, place: &str| {
            format!(
                "{}#{}",
                visit.again_with(&[(param, place)]),
                if self.is_queued { "queued" } else { "ended" }
            )
        };
        let jobs = format!(
            "{}{}",
            if found.is_cut && walks { "At least " } else { "" },
            count(all as u64, "job")
        );
        let footer = html! { @if all > 0 || next.is_some() || cursor.is_some() || page > 1 { div.controls {
            @if walks {
                @if cursor.is_some() { a.chip href=(to(cursor_param, "")) { "Latest" } }
                @if let Some(next) = &next_cursor { a.chip rel="next" href=(to(cursor_param, next)) { "Next" } }
            } @else {
                @if page > 1 { a.chip href=(to(page_param, &(page - 1).min(pages.max(1)).to_string())) { "Previous" } }
                @if page < pages { a.chip rel="next" href=(to(page_param, &(page + 1).to_string())) { "Next" } }
            }
            span.soft.count { @if !walks && pages > 1 { "Page " (page) " of " (pages) ", " } @if all > 0 { (jobs) } }
        } } };
        let source = if self.is_queued { Source::Queue } else { Source::Ended };
        let if_empty = source.none(if stopped_at.is_some() || found.is_cut {
            "No job matches so far."
        } else {
            "No job matches."
        });
        let order = format!(
            "{}{}",
            if self.order.is_falling { "-" } else { "" },
            self.order.column.unwrap_or("end")
        );
        let grid = Grid { order: Some(order), is_main: true, footer, ..Grid::of(table, if_empty) };
        Ok(Paged { grid, found, next_cursor })
    }
}
