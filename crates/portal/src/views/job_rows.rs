//! Lists of jobs, from the queue's index or the index.

use gpuacct_views::table::{self, Cell, Column, DATA_ONLY, Field, Table};
use gpuacct_views::{Judged, fields};
use rusqlite::{Connection, OptionalExtension};

use super::waiting;
use crate::error::Refusal;
use crate::store::job_index;
use crate::store::stored::{InQueue, Stored};
use crate::visit::Visit;

pub type Row = (Judged, InQueue);

const OF_THE_JOB: [(&str, u8); 15] = [
    ("job", 0),
    ("name", 2),
    ("user", 1),
    ("account", 5),
    ("partition", DATA_ONLY),
    ("node_list", DATA_ONLY),
    ("state", 3),
    ("submit", DATA_ONLY),
    ("start", DATA_ONLY),
    ("end", 3),
    ("elapsed_secs", 3),
    ("gpus", 2),
    ("working_pct", 2),
    ("wasted_gpu_hours", 0),
    ("cost", DATA_ONLY),
];

const ENDED: &[Field<Row>] = &[
    ("verdict", "Verdict", 0, |(job, _)| Cell::text(Some(job.verdict.name()))),
    ("policy", "Policy", DATA_ONLY, |(job, _)| Cell::text(policy(job))),
];

const QUEUED: &[Field<Row>] = &[
    ("wasting_gpus", "GPUs wasting", 2, |(_, queue)| {
        Cell::of(Cell::Figure, queue.now.wasting_gpus)
    }),
    ("activity", "Doing", DATA_ONLY, |(_, queue)| Cell::text(queue.now.activity.as_ref())),
    ("idle_secs", "Idle for", DATA_ONLY, |(_, queue)| Cell::of(Cell::Seconds, queue.now.idle_secs)),
    ("reason", "Reason", DATA_ONLY, |(_, queue)| Cell::text(queue.reason.as_ref())),
    ("expected_start", "Expected start", DATA_ONLY, |(_, queue)| {
        Cell::of(Cell::Time, queue.expected_start)
    }),
    ("policy", "Policy", DATA_ONLY, |(_, queue)| Cell::text(queue.now.policy.as_ref())),
    ("now", "Now", 0, |(_, queue)| Cell::text(Some(waiting::in_short(queue)))),
];

fn policy(Judged { run, .. }: &Judged) -> Option<&'static str> {
    let idle = run.record.gpuacct.idle.as_ref().filter(|idle| idle.warnings > 0)?;
    Some(match idle.dry_run {
        true if idle.cancelled.is_some() => "would have been cancelled",
        true => "would have been warned",
        false if run.ended_as_idle_at().is_some() => "cancelled",
        false if idle.blips => "warned for blips",
        false => "warned",
    })
}

/// A job may have left the index since it was found, or have come from sacct since squeue listed it.
pub fn get(visit: &Visit, index: &Connection, key: i64) -> Result<Option<Stored>, Refusal> {
    Ok(match job_index::get(index, key).optional()? {
        Some(stored)
            if stored.queue.is_some() && job_index::has_ended(&visit.db.index, &stored)? =>
        {
            None
        }
        stored => stored,
    })
}

pub fn read(visit: &Visit, index: &Connection, keys: &[i64]) -> Result<Vec<Row>, Refusal> {
    let mut rows = Vec::new();
    for &key in keys {
        let stored = get(visit, index, key)?;
        rows.extend(
            stored.map(|stored| (stored.judge(&visit.config), stored.queue.unwrap_or_default())),
        );
    }
    Ok(rows)
}

pub fn ended(visit: &Visit, keys: &[i64]) -> Result<Table, Refusal> {
    table(visit, &visit.db.index, ENDED, keys)
}

pub fn queued(visit: &Visit, keys: &[i64]) -> Result<Table, Refusal> {
    let mut table = table(visit, &visit.db.queue, QUEUED, keys)?;
    table.hide_if_empty(&["end", "working_pct", "wasted_gpu_hours", "wasting_gpus"]);
    Ok(table)
}

fn table(
    visit: &Visit,
    index: &Connection,
    own: &[Field<Row>],
    keys: &[i64],
) -> Result<Table, Refusal> {
    let mut table = fields::table(&OF_THE_JOB, own);
    let row = |row: &Row| {
        let cluster = vec![Cell::text(Some(&row.0.run.job.cluster))];
        [fields::cells(&OF_THE_JOB, &row.0, &visit.config.advice), table::row(own, row), cluster]
            .concat()
    };
    let rank = if visit.clusters.len() > 1 { 0 } else { DATA_ONLY };
    table.columns.push(Column { key: "cluster", heading: "Cluster", rank });
    table.rows = read(visit, index, keys)?.iter().map(row).collect();
    table.hide_if_empty(&["account"]);
    if !visit.sees_others() {
        table.set_rank(&["user"], DATA_ONLY);
        table.set_rank(&["name"], 1);
    }
    Ok(table)
}
