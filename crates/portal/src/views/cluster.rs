//! The chosen clusters now.

use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};
use maud::{Markup, html};

use super::{job_rows, per_cluster};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, links};
use crate::store::search::Order;
use crate::store::words;
use crate::visit::Visit;

const WASTERS: usize = 10;
const STATES: [(&str, &str); 8] = [
    ("working", "Working"),
    ("waiting", "Waiting"),
    ("idle", "Idle in a job"),
    ("shared", "Shared"),
    ("unknown", "In a job, no figures"),
    ("free", "Free"),
    ("faulty", "Faulty"),
    ("down", "Down"),
];

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let gpus = per_cluster::table(visit, |cluster, _| Ok(cluster.moment.get().gpus.clone()))?;
    let waiting = per_cluster::table(visit, |cluster, _| Ok(cluster.moment.get().waiting.clone()))?;
    let order = Order { column: Some("wasting_gpus"), is_falling: true };
    let mut worst = visit.jobs().with(&words::HAS, "waste").run(&visit.db.queue, order)?.keys;
    worst.truncate(WASTERS);
    let if_none = if visit.config.relay.hosts.is_empty() || visit.clusters[0].other_name.is_some() {
        "Running jobs have figures only beside a relay."
    } else {
        "No running job is known to waste a GPU."
    };
    let is_known = visit
        .clusters
        .iter()
        .all(|cluster| cluster.moment.age().as_of.and(cluster.nodes.age().as_of).is_some());
    Page::live_if(
        true,
        "The cluster now",
        [
            Part::tiles("states", states(&gpus, is_known)),
            Part::grid(
                "wasters",
                "Top wasters",
                Grid::of(job_rows::queued(visit, &worst)?, if_none),
            )
            .hint("By how many GPUs' worth of time went unused in the last ten minutes"),
            Part::both("gpus", "Each GPU", map(visit, &gpus), &gpus)
                .hint("A GPU leads to its job, and a name to its node."),
            Part::grid(
                "waiting",
                "The queue",
                Grid::of(waiting, if is_known { "No job is waiting." } else { "It is unknown." })
                    .within(&[("state", "PENDING".to_owned())]),
            )
            .hint("An array's waiting tasks count as one job."),
        ],
    )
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
            div {
                a href=(page) { @if visit.clusters.len() > 1 { (on) "/" } (name) }
                @for row in rows {
                    @let job = if let Cell::List(ids) = &row[jobs] { ids.first() } else { None };
                    @let index = if let Cell::Count(index) = row[gpu] { format!(" {index}") } else { String::new() };
                    a.gpu.(text(&row[state])) tabindex="-1" href=(job.map_or(page.clone(), |id| links::to_job(visit, Some(&on), id, None)))
                        title={ "GPU" (index) ": " (text(&row[state])) @if let Some(id) = job { ", job " (id) } } {}
                }
            }
        } }
        div.legend { @for (state, name) in STATES { span { span.gpu.(state) {} (name) } } }
    }
}
