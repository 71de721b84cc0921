//! Nodes: those that make trouble, and each one's own page.

use std::collections::BTreeMap;

use gpuacct_record::Period;
use gpuacct_slurm::sacctmgr::NodeEvent;
use gpuacct_slurm::sinfo::GpuNode;
use gpuacct_views::failed;
use gpuacct_views::faults::Faults;
use gpuacct_views::table::{Cell, Column, DATA_ONLY, Field, Table};
use gpuacct_views::totals::Totals;
use rusqlite::Connection;

use super::{gpu_time, job_rows, per_cluster};
use crate::error::Refusal;
use crate::feed::{EVENT_DAYS, STUDIED_DAYS};
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, forms};
use crate::store::choice::{Choice, Key, Names};
use crate::store::search::MOST_JOBS;
use crate::store::stored::first_key_at;
use crate::store::sums;
use crate::store::words;
use crate::visit::Visit;

const MOST_JOBS_DRAWN: usize = 1000;
/// A job that ran in the period may have ended this long after it.
const LONGEST_OVERHANG_SECS: i64 = 30 * 86_400;
const MOST_FAULTY_JOBS: usize = 100;

pub fn ranking(visit: &Visit) -> Result<Reply, Refusal> {
    let (dates, studies) = (visit.dates(7)?, visit.studies().get());
    let table = per_cluster::table(visit, |cluster, clusters| {
        let nodes = cluster.nodes.get();
        let mut rows: BTreeMap<_, _> =
            nodes.iter().map(|node| (vec![node.name.clone()], Totals::default())).collect();
        rows.extend(
            Choice { clusters, ..visit.sums(sums::NODE, dates) }
                .by(&visit.db.index, &[Key::Name])?,
        );
        let mut table = gpu_time::table(&[("node", "Node")], rows.into_iter().collect());
        table.set_rank(&["cost", "co2_kg"], DATA_ONLY);
        let states: BTreeMap<_, _> =
            nodes.iter().map(|node| (node.name.as_str(), &node.state)).collect();
        gpu_time::add_column(&mut table, ("state", "State", 1), |name| {
            Cell::text(states.get(name).copied())
        });
        Ok(table)
    })?;
    let mut faults = studies.faults.clone();
    if let Ok(node) = faults.place("node") {
        faults.columns.swap(0, node);
        faults.columns.push(Column { key: "node_total", heading: "Node's total", rank: 1 });
        for row in &mut faults.rows {
            let key = [0, node].map(|place| row[place].clone().names().concat()).into();
            row.swap(0, node);
            row.push(Cell::of(Cell::Count, studies.faults_by_node.get(&key).copied()));
        }
    }
    let mut suspects = studies.suspects.clone();
    suspects.set_rank(&["driver", "vbios", "pci"], DATA_ONLY);
    suspects.hide_if_empty(&["gpu", "serial", "recovery"]);
    let none = super::studies::if_none(visit, "There is none.");
    Page::reply("Nodes", [
        failed_gpus(visit, Table::clone)?,
        Part::grid("suspects", "Suspect nodes", Grid::of(suspects, none).showing(20))
            .hint(format!("In the last {STUDIED_DAYS} days, these had a hardware fault, or several users' jobs failed there at over twice the usual rate.")),
        Part::grid("faults", "Hardware faults", fault_grid(faults, none).showing(20)).hint(format!("In the last {STUDIED_DAYS} days")),
        forms::period(visit, dates),
        Part::grid("nodes", "All nodes", Grid::of(table, "Slurm shows no node with GPUs.").sortable(visit, "node")?.showing(200)),
    ])
}

/// `pick` takes the rows to show from those of all nodes.
fn failed_gpus(visit: &Visit, pick: impl Fn(&Table) -> Table) -> Result<Part, Refusal> {
    let mut is_known = true;
    let table = per_cluster::table(visit, |cluster, _| {
        let moment = cluster.moment.get();
        is_known &= moment.failed_gpus.is_some();
        Ok(moment.failed_gpus.as_ref().map_or_else(|| failed::table(&[]), &pick))
    })?;
    let grid = Grid::of(
        table,
        if is_known { "None is known." } else { "That is unknown, since only a relay can tell." },
    );
    Ok(Part::grid("failed_gpus", "Failed GPUs", grid)
        .hint("Each stays here until it is reset, replaced or cleared."))
}

fn fault_grid(mut faults: Table, if_empty: &'static str) -> Grid {
    faults.set_rank(&["uuid", "first", "job_count"], DATA_ONLY);
    Grid::of(faults, if_empty)
}

const NODE: &[Field<GpuNode>] = &[
    ("state", "State", 0, |node| Cell::text(Some(&node.state))),
    ("gpus", "GPUs", 0, |node| Cell::Count(node.gpus)),
    ("allocated_gpus", "GPUs in jobs", 0, |node| Cell::Count(node.allocated)),
    ("partitions", "Partitions", 0, |node| Cell::List(node.partitions[..].into())),
    ("reason", "Reason", 0, |node| Cell::text(node.reason.as_ref())),
];

const EVENT: &[Field<NodeEvent>] = &[
    ("start", "From", 0, |event| Cell::of(Cell::Time, event.start)),
    ("end", "To", 2, |event| Cell::of(Cell::Time, event.end)),
    ("state", "State", 0, |event| Cell::text(Some(&event.state))),
    ("reason", "Reason", 0, |event| Cell::text(Some(&event.reason))),
];

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (name, dates, portal) = (visit.subject, visit.dates(7)?, visit.portal);
    let [cluster] = &visit.clusters[..] else {
        let has_it = visit
            .clusters
            .iter()
            .find(|cluster| cluster.nodes.get().iter().any(|node| node.name == name));
        let other = has_it.and_then(|cluster| cluster.other_name.as_deref());
        return Ok(Reply::Elsewhere(visit.again_with(&[("cluster", other.unwrap_or_default())])));
    };
    let (nodes, mut search) = (cluster.nodes.get(), visit.jobs().with(&words::NODE, name));
    let node = nodes.iter().find(|node| node.name == name);
    if node.is_none()
        && search.latest(&visit.db.index, 1)?.is_empty()
        && search.latest(&visit.db.queue, 1)?.is_empty()
    {
        return Err(Refusal::no_such("node"));
    }
    let is_it = |table: &Table| {
        let place = table.place("node").ok();
        let rows = table.rows.iter().filter(
            |row| matches!(place.map(|place| &row[place]), Some(Cell::Text(own)) if own == name),
        );
        let mut own = Table {
            columns: table.columns.clone(),
            rows: rows.cloned().collect(),
            notes: Vec::new(),
        };
        own.set_rank(&["node", "node_state"], DATA_ONLY);
        own.hide_if_empty(&["fault"]);
        own
    };
    let mut faults = Faults::new(true);
    let faulty = search.clone().with(&words::HAS, "fault");
    for db in [&visit.db.queue, &visit.db.index] {
        job_rows::read(visit, db, &faulty.latest(db, MOST_FAULTY_JOBS)?)?
            .iter()
            .for_each(|(job, _)| faults.add(job));
    }
    let Period { start, end } = dates.period(&portal.site.zone);
    let running =
        search.clone().with(&words::STATE, "RUNNING").latest(&visit.db.queue, MOST_JOBS_DRAWN)?;
    let mut jobs = blocks(&visit.db.queue, &running, end)?;
    search.keys = first_key_at(end)..first_key_at(end + LONGEST_OVERHANG_SECS);
    jobs.rows
        .extend(blocks(&visit.db.index, &search.latest(&visit.db.index, MOST_JOBS)?, end)?.rows);
    search.keys = first_key_at(start)..first_key_at(end);
    let ended = search.latest(&visit.db.index, MOST_JOBS_DRAWN)?;
    jobs.rows.extend(blocks(&visit.db.index, &ended, end)?.rows);
    jobs.notes.extend(
        (ended.len() == MOST_JOBS_DRAWN)
            .then(|| format!("These are the latest {MOST_JOBS_DRAWN} jobs.")),
    );
    let mut state = Table::of(NODE, node);
    state.hide_if_empty(&["reason"]);
    let events = cluster.events.get();
    let events = Table::of(EVENT, events.iter().rev().filter(|event| event.node == name));
    let no_events =
        if cluster.events.age().as_of.is_some() { "There were none." } else { "They are unknown." };
    Page::live_if(
        true,
        format!("Node {name}"),
        [
            Part::tiles("node", state),
            Part::grid(
                "gpus",
                "Its GPUs now",
                Grid::of(is_it(&cluster.moment.get().gpus), "sinfo shows none."),
            ),
            failed_gpus(visit, is_it)?,
            forms::period(visit, dates),
            gpu_time::tiles(
                visit,
                Choice { names: Names::One(name), ..visit.sums(sums::NODE, dates) },
            )?,
            Part::chart(
                "jobs",
                "Its jobs",
                "jobsOnNode",
                Grid::of(jobs, "No job ran here in this period.").showing(100),
            )
            .hint("Each block is a job. Choose one to open it."),
            Part::grid("events", "Events", Grid::of(events, no_events).showing(50))
                .hint(format!("When it was down or drained, in the last {EVENT_DAYS} days")),
            Part::grid(
                "faults",
                "Faults",
                fault_grid(is_it(&faults.table()), "None was recorded."),
            )
            .hint(format!("From its latest {MOST_FAULTY_JOBS} jobs that had any")),
        ],
    )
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
