//! One node's page.

use gpuacct_advice::{describe_fault, fault_label};
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_record::{Fault, Period};
use gpuacct_slurm::sacctmgr::NodeEvent;
use gpuacct_slurm::sinfo::GpuNode;
use gpuacct_views::calendar::Dates;
use gpuacct_views::faults::Faults;
use gpuacct_views::table::{Cell, DATA_ONLY, Field, Table};
use gpuacct_views::{Judged, failed};
use maud::html;
use rusqlite::Connection;
use serde_json::json;

use super::{gpu_time, job_rows, nodes, notes};
use crate::cluster::Cluster;
use crate::error::Refusal;
use crate::feed::EVENT_DAYS;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source, forms, links, wording};
use crate::site::now;
use crate::store::choice::{Choice, Names};
use crate::store::notes::Topic;
use crate::store::search::Search;
use crate::store::{sums, words};
use crate::visit::Visit;

const MOST_JOBS_DRAWN: usize = 1000;
const MOST_FAULTY_JOBS: usize = 100;

const NODE: &[Field<GpuNode>] = &[
    ("state", "State", 0, |node| Cell::text(Some(&node.state))),
    ("gpus", "GPUs", 0, |node| Cell::Count(node.gpus)),
    ("allocated_gpus", "GPUs in jobs", 0, |node| Cell::Count(node.gpus_in_jobs())),
    ("partitions", "Partitions", 0, |node| Cell::List(node.partitions[..].into())),
    ("reason", "Reason", 0, |node| Cell::text(node.reason.as_ref())),
];

const EVENT: &[Field<NodeEvent>] = &[
    ("start", "From", 0, |event| Cell::of(Cell::Time, event.start)),
    ("end", "To", 2, |event| Cell::of(Cell::Time, event.end)),
    ("state", "State", 0, |event| Cell::text(Some(&event.state))),
    ("reason", "Reason", 0, |event| Cell::text(Some(&event.reason))),
];

/// Gives the node that the address names, as its notes know it.
fn of_the_path(visit: &Visit) -> Result<Topic, Refusal> {
    let (name, search) = (visit.subject, visit.jobs().with(&words::NODE, visit.subject));
    let [cluster] = &visit.clusters[..] else {
        return Err(Refusal::bad("`cluster` must name the node's cluster."));
    };
    let is_known = cluster.nodes.get().iter().any(|node| node.name == name)
        || !search.latest(&visit.db.index, 1)?.is_empty()
        || !search.latest(&visit.db.queue, 1)?.is_empty();
    is_known
        .then(|| Topic {
            node: Some(name.to_owned()),
            cluster: cluster.other_name.clone(),
            ..Topic::default()
        })
        .ok_or_else(|| Refusal::no_such("node"))
}

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (name, dates) = (visit.subject, visit.dates(7)?);
    let [cluster] = &visit.clusters[..] else {
        let has_it = visit
            .clusters
            .iter()
            .find(|cluster| cluster.nodes.get().iter().any(|node| node.name == name));
        let other = has_it.and_then(|cluster| cluster.other_name.as_deref());
        return Ok(Reply::Elsewhere(visit.again_with(&[("cluster", other.unwrap_or_default())])));
    };
    let (topic, search, moment) =
        (of_the_path(visit)?, visit.jobs().with(&words::NODE, name), cluster.moment.get());
    let (mut faulty_jobs, mut faults, faulty) =
        (Vec::new(), Faults::new(true), search.clone().with(&words::HAS, "fault"));
    for db in [&visit.db.queue, &visit.db.index] {
        faulty_jobs.extend(
            job_rows::read(visit, db, &faulty.latest(db, MOST_FAULTY_JOBS)?)?
                .into_iter()
                .map(|(job, _)| job),
        );
    }
    faulty_jobs.iter().for_each(|job| faults.add(job));
    let failed: Vec<_> =
        moment.failed_gpus.iter().flatten().filter(|gpu| gpu.fault.node == name).collect();
    let of_jobs = faulty_jobs
        .iter()
        .flat_map(|job| &job.run.record.gpuacct.faults)
        .filter(|fault| fault.node == name);
    let all_faults: Vec<_> = of_jobs.chain(failed.iter().map(|gpu| &gpu.fault)).collect();
    let mut state = Table::of(NODE, cluster.nodes.get().iter().find(|node| node.name == name));
    state.hide_if_empty(&["reason"]);
    let events =
        Table::of(EVENT, cluster.events.get().iter().rev().filter(|event| event.node == name));
    let parts = [
        Part::tiles("node", state, Source::Nodes).of_nodes(),
        nodes::failed_gpus(visit, |gpu| gpu.fault.node == name)?,
        tickets(visit, &failed, &faulty_jobs),
        forms::period(visit, Some(dates)),
        timeline(visit, cluster, search, dates, &all_faults)?,
        gpu_time::tiles(
            visit,
            Choice { names: Names::One(name), ..visit.sums(sums::NODE, dates) },
        )?,
        Part::grid(
            "gpus",
            "Its GPUs now",
            Grid::of(own_rows(&moment.gpus, name), Source::Nodes.none("Slurm shows none.")),
        ),
        Part::grid(
            "events",
            "Out of service",
            Grid::of(events, Source::Events.none("It has not been.")).showing(50),
        )
        .hint(format!("When it was down or drained, in the last {EVENT_DAYS} days"))
        .of_nodes(),
        Part::grid(
            "faults",
            "Faults",
            nodes::fault_grid(
                own_rows(&faults.table(), name),
                Source::Ended.none("None was recorded."),
            ),
        )
        .hint(format!("From its latest {MOST_FAULTY_JOBS} jobs that had any")),
    ];
    let notes = notes::part(visit, &topic, Some(visit.link(&["nodes", name, "notes"], &[])))?;
    Page::live_if(true, format!("Node {name}"), parts.into_iter().chain(notes))
}

pub fn add_note(visit: &Visit) -> Result<Reply, Refusal> {
    let topic = of_the_path(visit)?;
    notes::add(visit, &topic, notes::link(visit, &topic))
}

fn own_rows(table: &Table, name: &str) -> Table {
    let place = table.place("node").ok();
    let rows = table.rows.iter().filter(
        |row| matches!(place.map(|place| &row[place]), Some(Cell::Text(own)) if own == name),
    );
    let mut own =
        Table { columns: table.columns.clone(), rows: rows.cloned().collect(), notes: Vec::new() };
    own.set_rank(&["node", "node_state"], DATA_ONLY);
    own.hide_if_empty(&["fault"]);
    own
}

/// Without a GPU that counts as failed now, the ticket is for the last one that a job's record tells of.
fn tickets(visit: &Visit, failed: &[&FailedGpu], jobs: &[Judged]) -> Part {
    let failures = jobs
        .iter()
        .flat_map(|job| job.run.record.gpuacct.hardware_failures().map(move |fault| (job, fault)));
    let last = failures
        .filter(|(_, fault)| {
            fault.node == visit.subject && fault.gpu.is_some() && failed.is_empty()
        })
        .max_by_key(|(_, fault)| fault.time);
    let last = last.map(|(job, fault)| {
        let (details, is_it) = (&job.run.record.gpuacct, |node: &str, index| {
            node == fault.node && Some(index) == fault.gpu
        });
        let gpu =
            details.each_gpu().find(|(node, gpu)| is_it(&node.name, gpu.index)).map(|(_, gpu)| gpu);
        let ticket = details
            .tickets
            .iter()
            .find(|ticket| is_it(&ticket.node, ticket.gpu))
            .cloned()
            .unwrap_or_default();
        FailedGpu {
            fault: fault.clone(),
            ticket,
            uuid: gpu.map(|gpu| gpu.uuid.clone()),
            model: gpu.and_then(|gpu| gpu.model.clone()),
            jobs: vec![job.run.id()],
        }
    });
    let texts: Vec<_> = failed
        .iter()
        .copied()
        .chain(&last)
        .map(|gpu| failed::repair_ticket(gpu, &visit.portal.site.zone))
        .collect();
    let markup = html! { @for text in &texts { code.to-copy { (text.trim_end()) } } };
    match last {
        _ if texts.is_empty() => Part::for_scripts("tickets", texts),
        Some(_) => Part::both(
            "tickets",
            "",
            html! { details.card.fold #tickets {
                summary { strong { "Repair ticket" } span.soft { "For its last hardware fault. That GPU may have been mended since." } } div.stack { (markup) }
            } },
            texts,
        ),
        None => Part::both("tickets", "Repair ticket", markup, texts),
    }
}

fn timeline(
    visit: &Visit,
    cluster: &Cluster,
    search: Search,
    dates: Dates,
    faults: &[&Fault],
) -> Result<Part, Refusal> {
    let zone = &visit.portal.site.zone;
    let Period { start, end } = dates.period(zone);
    let running =
        search.clone().with(&words::STATE, "RUNNING").latest(&visit.db.queue, MOST_JOBS_DRAWN)?;
    let ended = search
        .during(Some(dates.first), Some(dates.last), zone)
        .latest(&visit.db.index, MOST_JOBS_DRAWN)?;
    let mut jobs = blocks(&visit.db.queue, &running, end)?;
    jobs.rows.extend(blocks(&visit.db.index, &ended, end)?.rows);
    // A time without blocks must not pass for one without jobs.
    let is_cut = ended.len() == MOST_JOBS_DRAWN;
    let start = ended
        .last()
        .filter(|_| is_cut)
        .map_or(start, |&key| crate::store::stored::time_of_key(key).clamp(start, end - 1));
    jobs.notes.extend(is_cut.then(|| format!("These are the latest {MOST_JOBS_DRAWN} jobs.")));
    let end = end.min(now()).max(start + 1);
    let fault = |fault: &&Fault| json!({"time": fault.time, "text": format!("{}: {}", fault_label(fault), describe_fault(fault, zone))});
    let outage = |state: &str, reason: &str, from: i64, to: Option<i64>| json!({"from": from, "to": to.unwrap_or(end).max(from + 1), "text": format!("{}: {reason}", wording::of_nodes("state", state).unwrap_or_default())});
    let events = cluster.events.get();
    let outages = events
        .iter()
        .filter(|event| event.node == visit.subject)
        .filter_map(|event| Some(outage(&event.state, &event.reason, event.start?, event.end)));
    let more = json!({"start": start, "end": end, "faults": Vec::from_iter(faults.iter().map(fault)), "outages": Vec::from_iter(outages)});
    let grid = Grid::of(jobs, Source::Ended.none("No job ran here in this period.")).showing(100);
    let [(_, from), (_, to)] = links::period(dates);
    let grid = if is_cut {
        grid.first_of(visit, "ended", &[("node", visit.subject), ("from", &from), ("to", &to)])
    } else {
        grid
    };
    Ok(Part::chart("jobs", "Its jobs, faults and drains", "jobsOnNode", grid, more)
        .hint("Each block is a job. Choose one to open it.")
        .during(dates))
}

/// A chart has too many jobs to unpack them all, so this reads the columns for sorting.
fn blocks(index: &Connection, keys: &[i64], begun_before: i64) -> rusqlite::Result<Table> {
    type Block = (String, String, Option<i64>, Option<f64>, Option<f64>);
    const FIELDS: &[Field<Block>] = &[
        ("job", "Job", 0, |block| Cell::text(Some(&block.0))),
        ("user", "User", 0, |block| Cell::text(Some(&block.1))),
        ("start", "Start", 1, |block| Cell::of(Cell::Time, block.2)),
        ("elapsed_secs", "Elapsed", 2, |block| {
            Cell::of(Cell::Seconds, block.3.map(|secs| secs as u64))
        }),
        ("working_pct", "Working", 0, |block| {
            Cell::of(Cell::Percent, block.4.map(|pct| pct as u64))
        }),
    ];
    let mut query = index.prepare_cached(
        "SELECT job, user, start, elapsed_secs, working_pct FROM jobs WHERE key IN (SELECT value FROM json_each(?)) AND start < ? ORDER BY key DESC",
    )?;
    let blocks: Vec<Block> = query
        .query_map((serde_json::json!(keys), begun_before), |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    Ok(Table::of(FIELDS, &blocks))
}
