//! The list of jobs. Its search, filters, order and page are all in its address.

use gpuacct_views::calendar::Dates;
use serde_json::json;

use super::job_paging::List;
use super::{changes, job_search};
use crate::error::Refusal;
use crate::page::{Page, Part, Reply, Source, csv_name};
use crate::store::search::Order;
use crate::store::words;
use crate::visit::Visit;

/// A user lands on the one change that would have saved most in so many days.
const ADVISED_DAYS: i64 = 30;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let is_mine = !visit.sees_others() || visit.param("user").is_some_and(|user| visit.is(user));
    let is_landing = is_mine
        && visit
            .params
            .keys()
            .all(|name| ["user", "cluster", "queue_page"].contains(&name.as_str()));
    let (title, today, (first, last)) =
        (if is_mine { "My jobs" } else { "Jobs" }, visit.portal.site.today(), visit.days()?);
    let dates = Dates {
        first: first.unwrap_or(visit.earliest_day()).max(visit.earliest_day()),
        last: last.unwrap_or(today),
    };
    let [queued, ended] = lists(visit)?;
    match visit.param("csv") {
        Some("queued") => {
            return queued.csv(visit, csv_name(visit, [title, "queued"], None, Source::Queue));
        }
        Some("ended") => {
            return ended.csv(visit, csv_name(visit, [title, "ended"], Some(dates), Source::Ended));
        }
        _ => {}
    }
    let (mut queued, mut ended) = (queued.page(visit)?, ended.page(visit)?);
    let counts = json!({"queued": queued.found.keys.len(), "ended": ended.found.keys.len(), "more_match": queued.found.is_cut || ended.found.is_cut});
    let next = json!({"cursor": ended.next_cursor, "queue_cursor": queued.next_cursor});
    ended.grid.table.notes.extend(
        job_search::unknown_field(visit)
            .filter(|_| ended.found.keys.is_empty() && queued.found.keys.is_empty()),
    );
    let is_cut_off = first.is_some_and(|day| day < dates.first) || dates.last < dates.first;
    ended.grid.table.notes.extend(
        is_cut_off.then(|| {
            format!("The portal knows no jobs that ended before {}.", visit.earliest_day())
        }),
    );
    if is_landing {
        queued.grid.if_empty = Source::Queue.none("You have no job in the queue.");
    }
    let scope = [("account", visit.param("account").unwrap_or_default())];
    let form = Part { dates: Some(dates), ..Part::for_people("", job_search::form(visit)) };
    let queued = Part::grid("queued", "Running and in the queue", queued.grid.within(&scope));
    let mut parts = if is_landing { vec![queued, form] } else { vec![form, queued] };
    if is_landing {
        parts.splice(1..1, changes::best(visit, Dates::up_to(today, ADVISED_DAYS))?);
    }
    parts.extend([
        Part::grid("ended", "Ended", ended.grid.within(&scope)),
        Part::for_scripts("counts", counts),
        Part::for_scripts("next", next),
    ]);
    Page::live_if(dates.last >= today, title, parts)
}

fn lists(visit: &Visit) -> Result<[List; 2], Refusal> {
    let (site, search, (first, last)) = (&visit.portal.site, job_search::of(visit)?, visit.days()?);
    let bad_order = || {
        Refusal::bad(format_args!(
            "`sort` takes {}, each with a minus for a falling order.",
            Vec::from_iter(Order::keys()).join(", ")
        ))
    };
    let asked =
        visit.param("sort").map(|text| Order::named(text).ok_or_else(bad_order)).transpose()?;
    let by_end = visit.param("when").is_some_and(|when| when.eq_ignore_ascii_case("ended"));
    let in_the_queue = match last.filter(|&last| last < site.today()) {
        _ if first > Some(site.today()) => None,
        Some(last) => (!by_end).then(|| search.clone().with(&words::RAN_PAST, &last.to_string())),
        None => Some(search.clone()),
    };
    // People look for their running jobs first, however many wait behind them.
    let is_for_people = !visit.is_api && visit.param("queue_cursor").is_none();
    let in_queue_order = if is_for_people { Order::LATEST_START } else { Order::LATEST };
    let ended = if by_end {
        search.ended_between(first, last, &site.zone)
    } else {
        search.during(first, last, &site.zone)
    };
    Ok([
        List { search: in_the_queue, is_queued: true, order: asked.unwrap_or(in_queue_order) },
        List { search: Some(ended), is_queued: false, order: asked.unwrap_or(Order::LATEST) },
    ])
}
