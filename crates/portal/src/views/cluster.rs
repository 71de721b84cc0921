//! The chosen clusters now, with what needs staff first.

use gpuacct_advice::format::count;
use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};
use maud::html;

use super::gpu_map::{self, Gpu, STATES};
use super::{job_rows, nodes, per_cluster, studies, waiting};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source};
use crate::store::search::Order;
use crate::store::words;
use crate::visit::Visit;

const JOBS_SHOWN: usize = 10;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let moments =
        Vec::from_iter(visit.clusters.iter().map(|cluster| (cluster.name(), cluster.moment.get())));
    let gpus = Vec::from_iter(
        moments.iter().flat_map(|(cluster, moment)| Gpu::all_in(cluster, &moment.gpus)),
    );
    let for_scripts = visit
        .is_api
        .then(|| per_cluster::table(visit, |cluster, _| Ok(cluster.moment.get().gpus.clone())))
        .transpose()?;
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
        Part::for_people(
            "",
            html! { @if is_known { p.soft.subtitle { "What its " (count(gpus.len() as u64, "GPU")) " are doing" } } },
        ),
        Part::tiles("states", states(&gpus, is_known), Source::Nodes),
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
        Part::both("gpus", "Each GPU", gpu_map::html(visit, &gpus), for_scripts)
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
    Ok(Grid {
        footer,
        ..Grid::of(table, Source::Relay.none(if_none)).first_of(
            visit,
            "queued",
            &[("has", flag), ("sort", "-wasting_gpus")],
        )
    })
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

fn states(gpus: &[Gpu], is_known: bool) -> Table {
    let count = |state: &str| gpus.iter().filter(|gpu| gpu.state == state).count() as u64;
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
