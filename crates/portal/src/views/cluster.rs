//! The chosen clusters now, with what needs staff first.

use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};
use maud::{Markup, html};

use super::{job_rows, nodes, per_cluster, studies, waiting};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source, links, terms};
use crate::store::search::Order;
use crate::store::words;
use crate::visit::Visit;

const JOBS_SHOWN: usize = 10;
const STATES: [(&str, &str); 9] = [
    ("working", "Working"),
    ("busy", "Busy"),
    ("waiting", "Waiting"),
    ("idle", "Idle in a job"),
    ("shared", "Shared"),
    ("unknown", "In a job, no figures"),
    ("free", "Free"),
    ("faulty", "Failed"),
    ("down", "Down"),
];

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let gpus = per_cluster::table(visit, |cluster, _| Ok(cluster.moment.get().gpus.clone()))?;
    let last_day =
        per_cluster::table(visit, |cluster, _| Ok(Table::clone(&cluster.last_day.get())))?;
    let is_known = visit
        .clusters
        .iter()
        .all(|cluster| cluster.moment.age().as_of.and(cluster.nodes.age().as_of).is_some());
    let slow = format!(
        "Their GPUs worked under {} % of the last ten minutes.",
        visit.config.advice.efficient_pct
    );
    let parts = [
        Part::tiles("states", states(&gpus, is_known)),
        nodes::failed_gpus(visit, |_| true)?,
        Part::grid(
            "standing_still",
            "Idle and hung jobs",
            running(visit, "standstill", "No job stands idle or hangs.")?,
        ),
        Part::chart(
            "last_day",
            "The last day",
            "lastDay",
            Grid::of(last_day, Source::LastDay.none("No GPU job ran.")).showing(48),
            serde_json::Value::Null,
        )
        .hint("The GPUs in jobs in each hour, by partition"),
        Part::grid(
            "wasters",
            "Top wasters",
            running(visit, "low_use", "No running job is wasteful.")?,
        )
        .hint(slow),
        Part::both("gpus", "Each GPU", map(visit, &gpus), &gpus)
            .hint("A GPU leads to its job, and a name to its node."),
        Part::grid("waiting", "The queue", queue(visit)?)
            .hint("An array's waiting tasks count as one job."),
    ];
    Page::live_if(true, "The cluster now", parts)
}

/// Those that waste the most GPUs come first.
fn running(visit: &Visit, flag: &str, if_none: &'static str) -> Result<Grid, Refusal> {
    let order = Order { column: Some("wasting_gpus"), is_falling: true };
    let keys = visit.jobs().with(&words::HAS, flag).run(&visit.db.queue, order)?.keys;
    let mut table = job_rows::first_queued(visit, &keys, JOBS_SHOWN)?;
    table.set_rank(&["state"], DATA_ONLY);
    let footer = html! { @if keys.len() > JOBS_SHOWN { (studies::all_that_have(visit, flag, &[("sort", "-wasting_gpus")])) } };
    Ok(Grid { footer, ..Grid::of(table, Source::Relay.none(if_none)) })
}

fn queue(visit: &Visit) -> Result<Grid, Refusal> {
    let table = per_cluster::table(visit, |cluster, _| Ok(cluster.moment.get().waiting.clone()))?;
    let wording = |key: &str, reason: &str| {
        (key == "reason").then(|| waiting::reason_in_short(reason, false).to_owned())
    };
    Ok(Grid {
        wording,
        ..Grid::of(table, Source::Queue.none("No job is waiting.")).within(&[("state", "PENDING")])
    })
}

fn states(gpus: &Table, is_known: bool) -> Table {
    let place = gpus.place("state").ok();
    let count = |state: &str| {
        gpus.rows.iter().filter(|row| matches!(place.map(|place| &row[place]), Some(Cell::Text(own)) if own == state)).count() as u64
    };
    let counts = STATES.map(|(state, _)| count(state));
    let is_shown = |state, count| count > 0 || state == "free";
    let column = |((key, heading), count)| Column {
        key,
        heading,
        rank: if is_shown(key, count) { 0 } else { DATA_ONLY },
    };
    let row = counts.map(|count| Cell::of(Cell::Count, is_known.then_some(count))).into();
    Table {
        columns: STATES.into_iter().zip(counts).map(column).collect(),
        rows: vec![row],
        notes: Vec::new(),
    }
}

/// A keyboard stops at each node, whose page has its GPUs and their jobs.
fn map(visit: &Visit, gpus: &Table) -> Markup {
    let [Ok(node), Ok(gpu), Ok(state), Ok(jobs), Ok(cluster)] =
        ["node", "gpu", "state", "jobs", "cluster"].map(|key| gpus.place(key))
    else {
        return html! { p { "It is unknown." } };
    };
    let text = |cell: &Cell| if let Cell::Text(text) = cell { text.clone() } else { String::new() };
    html! {
        @if gpus.rows.is_empty() { p { "The portal knows of no GPU." } }
        div.map { @for rows in gpus.rows.chunk_by(|a, b| a[node] == b[node] && a[cluster] == b[cluster]) {
            @let name = text(&rows[0][node]);
            @let on = text(&rows[0][cluster]);
            @let page = visit.link(&["nodes", &name], &[("cluster", &on)]);
            div data-key={ (on) "/" (name) } {
                a href=(page) { @if visit.clusters.len() > 1 { (on) "/" } (name) }
                @for row in rows {
                    @let job = if let Cell::List(ids) = &row[jobs] { ids.first() } else { None };
                    @let index = if let Cell::Count(index) = row[gpu] { format!(" {index}") } else { String::new() };
                    a.gpu.(text(&row[state])) tabindex="-1" href=(job.map_or(page.clone(), |id| links::to_job(visit, Some(&on), id, None)))
                        title={ "GPU" (index) ": " (text(&row[state])) @if let Some(id) = job { ", job " (id) } } {}
                }
            }
        } }
        div.legend { @for (state, name) in STATES { span title=[terms::meaning(state)] { span.gpu.(state) {} (name) } } }
    }
}
