//! The list of jobs. Its search, filters, order and page are all in its address.

use gpuacct_advice::Verdict;
use gpuacct_advice::format::{count, gpu_time};
use gpuacct_views::calendar;
use gpuacct_views::table::Table;
use maud::{Markup, html};
use serde_json::json;

use super::job_rows;
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, forms};
use crate::store::entry::COLUMNS;
use crate::store::search::{Found, MOST_JOBS, Order, Search};
use crate::store::stored::first_key_at;
use crate::store::words::{ACCOUNT, FLAGS, Field};
use crate::visit::Visit;

const USUAL_LIMIT: usize = 25;
const MOST_ON_A_PAGE: usize = 1000;
const MOST_WORDS: usize = 20;
const STATES: [&str; 10] = [
    "PENDING",
    "RUNNING",
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "PREEMPTED",
    "REQUEUED",
];
const IN_THE_FORM: [&str; 7] = ["q", "state", "verdict", "from", "to", "page", "queue_page"];

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (site, mut search) = (&visit.portal.site, search(visit)?);
    let bad_order = || {
        Refusal::bad(format_args!(
            "`sort` takes end, {}, each with a minus for a falling order.",
            COLUMNS.join(", ")
        ))
    };
    let order =
        visit.param("sort").map_or(Some(Order::LATEST), Order::named).ok_or_else(bad_order)?;
    let (first, last) = (visit.date("from")?, visit.date("to")?);
    let is_about_now = last.is_none_or(|last| last >= site.today());
    let queued = if is_about_now { search.run(&visit.db.queue, order)? } else { Found::default() };
    let key_at = |day| calendar::midnight(day, &site.zone).map(first_key_at);
    search.keys = first.and_then(key_at).unwrap_or(0)
        ..last.and_then(|day| key_at(day.tomorrow().ok()?)).unwrap_or(i64::MAX);
    let ended = search.run(&visit.db.index, order)?;
    let counts = json!({"queued": queued.keys.len(), "ended": ended.keys.len(), "more_match": queued.is_cut || ended.is_cut});
    let is_mine = !visit.sees_others() || visit.param("user").is_some_and(|user| visit.is(user));
    let parts = [
        Part::for_people("", form(visit)),
        Part::grid(
            "queued",
            "Waiting and running",
            paged(visit, &queued, "queue_page", job_rows::queued)?,
        ),
        Part::grid("ended", "Ended", paged(visit, &ended, "page", job_rows::ended)?),
        Part::for_scripts("counts", counts),
    ];
    Page::live_if(!queued.keys.is_empty(), if is_mine { "My jobs" } else { "Jobs" }, parts)
}

fn search(visit: &Visit) -> Result<Search, Refusal> {
    let verdicts = Verdict::ALL.map(Verdict::name);
    for (name, known) in [("verdict", &verdicts[..]), ("has", &FLAGS)] {
        if visit.param(name).is_some_and(|value| !known.contains(&value.to_lowercase().as_str())) {
            return Err(Refusal::bad(format_args!("`{name}` takes {}.", known.join(", "))));
        }
    }
    let typed = visit.param("q").unwrap_or_default();
    if typed
        .split([' ', ',', ';', '\n', '\t'])
        .filter(|word| word.contains(|c: char| !c.is_ascii_digit() && !"_+\r".contains(c)))
        .count()
        > MOST_WORDS
    {
        return Err(Refusal::bad(format_args!(
            "A search takes {MOST_WORDS} words at most, besides ids."
        )));
    }
    let filters = Field::filters().filter_map(|field| Some((field, visit.param(field.0)?)));
    let (accounts, typed): (Vec<_>, Vec<_>) =
        typed.split([' ', ',', ';']).partition(|word| word.starts_with("account:"));
    let filters =
        filters.chain(accounts.into_iter().map(|word| (ACCOUNT, &word["account:".len()..])));
    let search = filters.fold(visit.jobs(), |search, (field, value)| match field {
        ACCOUNT => search
            .with_any(&field, &visit.portal.accounts.get().with_those_below(&[value.to_owned()])),
        _ => search.with(&field, value),
    });
    Ok(search.with_typed(&typed.join(" "), &[&visit.db.queue, &visit.db.index])?)
}

fn paged(
    visit: &Visit,
    found: &Found,
    param: &str,
    rows: fn(&Visit, &[i64]) -> Result<Table, Refusal>,
) -> Result<Grid, Refusal> {
    let (limit, page) =
        (visit.number("limit")?.unwrap_or(USUAL_LIMIT), visit.number::<usize>(param)?.unwrap_or(1));
    if !(1..=MOST_ON_A_PAGE).contains(&limit) || page == 0 {
        return Err(Refusal::bad(format_args!(
            "Pages count from 1, and have 1 to {MOST_ON_A_PAGE} jobs."
        )));
    }
    let (all, shown) =
        (found.keys.len(), found.keys.chunks(limit).nth(page - 1).unwrap_or_default());
    let mut table = rows(visit, shown)?;
    table.notes.extend(found.is_cut.then(|| match found.least_wasted_secs {
        Some(secs) => format!("More jobs match than are listed. All that wasted {} or more are here.", gpu_time(secs)),
        None => format!("This covers only the latest {MOST_JOBS} jobs. To reach others, set a period or a filter."),
    }));
    let (pages, to) =
        (all.div_ceil(limit), |page: usize| visit.again_with(&[(param, &page.to_string())]));
    let footer = html! { @if pages > 1 || page > 1 { div.controls {
        @if page > 1 { a.chip href=(to((page - 1).min(pages.max(1)))) { "Previous" } }
        @if page < pages { a.chip href=(to(page + 1)) { "Next" } }
        span.soft { "Page " (page) " of " (pages) ", " (count(all as u64, "job")) }
    } } };
    let order = Some(visit.param("sort").unwrap_or("-end").to_owned());
    Ok(Grid {
        order,
        sortable: |key| Order::named(key).is_some(),
        footer,
        ..Grid::of(table, "No job matches.")
    })
}

fn form(visit: &Visit) -> Markup {
    let choice = |name: &str, label: &str, values: &[&str]| {
        html! {
            select name=(name) aria-label=(label) {
                option value="" { "Any " (name) }
                @for value in values {
                    option value=(value) selected[visit.param(name).is_some_and(|own| own.eq_ignore_ascii_case(value))] { (value.replace('_', " ").to_lowercase()) }
                }
            }
        }
    };
    let others = Field::filters().filter(|field| !IN_THE_FORM.contains(&field.0));
    html! { form.controls role="search" {
        (forms::others(visit, &IN_THE_FORM))
        input type="search" name="q" value=[visit.param("q")] aria-label="Search" placeholder="Id, name, user or node";
        (choice("state", "State", &STATES))
        (choice("verdict", "Verdict", &Verdict::ALL.map(Verdict::name)))
        label { "Ended from " input type="date" name="from" value=[visit.param("from")]; }
        label { "to " input type="date" name="to" value=[visit.param("to")]; }
        button { "Search" }
        @for (name, value) in others.filter_map(|field| Some((field.0, visit.param(field.0)?))) {
            a.chip href=(visit.again_with(&[(name, ""), ("page", ""), ("queue_page", "")])) title="Remove this filter" { (name) ": " bdi { (value) } " ✕" }
        }
    } }
}
