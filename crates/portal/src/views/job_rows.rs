//! Lists of jobs, from the queue's shelf or the index.

use gpuacct_views::Judged;
use gpuacct_views::table::{Cell, DATA_ONLY, Field, Table};
use rusqlite::{Connection, OptionalExtension};

use super::waiting;
use crate::error::Refusal;
use crate::store::shelf;
use crate::store::stored::{InQueue, Stored};
use crate::visit::Visit;

pub type Row = (Judged, InQueue);

const FIRST: &[Field<Row>] = &[
    ("job", "Job", 0, |(job, _)| Cell::Text(job.run.id())),
    ("name", "Name", 2, |(job, _)| Cell::text(job.run.job.name.as_ref())),
    ("user", "User", 1, |(job, _)| Cell::text(Some(&job.run.job.user))),
    ("account", "Account", 5, |(job, _)| Cell::text(job.run.job.account.as_ref())),
    ("partition", "Partition", DATA_ONLY, |(job, _)| Cell::text(job.run.job.partition.as_ref())),
    ("node_list", "Nodes", DATA_ONLY, |(job, _)| {
        Cell::text(job.run.booking.node_list.as_ref().filter(|_| job.run.has_started()))
    }),
    ("state", "State", 3, |(job, _)| Cell::text(job.run.booking.state.as_ref())),
    ("submit", "Submitted", DATA_ONLY, |(job, _)| Cell::of(Cell::Time, job.run.job.submit)),
    ("start", "Start", DATA_ONLY, |(job, _)| Cell::of(Cell::Time, job.run.job.start)),
    ("end", "End", 3, |(job, _)| Cell::of(Cell::Time, job.run.job.end)),
    ("elapsed_secs", "Elapsed", 3, |(job, _)| {
        Cell::of(Cell::Seconds, job.run.elapsed_secs().filter(|_| job.run.has_started()))
    }),
    ("gpus", "GPUs", 2, |(job, _)| Cell::of(Cell::Count, job.gpus())),
    ("working_pct", "Working", 2, |(job, _)| Cell::of(Cell::Percent, job.time.working_pct())),
    ("wasted_gpu_hours", "GPU-h wasted", 0, |(job, _)| {
        Cell::hours(job.time.wasted.map(|secs| secs as f64))
    }),
    ("cost", "Cost", DATA_ONLY, |(job, _)| Cell::of(Cell::Money, job.cost.total())),
];

const ENDED: &[Field<Row>] = &[
    ("verdict", "Verdict", 0, |(job, _)| Cell::text(Some(job.verdict.name()))),
    ("policy", "Policy", DATA_ONLY, |(job, _)| Cell::text(policy(job))),
];

const QUEUED: &[Field<Row>] = &[
    ("wasting_gpus", "GPUs wasting", 2, |(_, now)| Cell::of(Cell::Figure, now.wasting_gpus)),
    ("activity", "Doing", DATA_ONLY, |(_, now)| Cell::text(now.activity.as_ref())),
    ("idle_secs", "Idle for", DATA_ONLY, |(_, now)| Cell::of(Cell::Seconds, now.idle_secs)),
    ("reason", "Reason", DATA_ONLY, |(_, now)| Cell::text(now.reason.as_ref())),
    ("expected_start", "Expected start", DATA_ONLY, |(_, now)| {
        Cell::of(Cell::Time, now.expected_start)
    }),
    ("policy", "Policy", DATA_ONLY, |(_, now)| Cell::text(now.policy.as_ref())),
    ("now", "Now", 0, |(_, now)| Cell::text(Some(waiting::in_short(now)))),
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

/// A job may have left the shelf since it was found, or have come from sacct since squeue listed it.
pub fn get(visit: &Visit, shelf: &Connection, key: i64) -> Result<Option<Stored>, Refusal> {
    Ok(match shelf::get(shelf, key).optional()? {
        Some(stored)
            if stored.queue.is_some() && shelf::has_ended(&visit.db.index, &stored.job)? =>
        {
            None
        }
        stored => stored,
    })
}

pub fn read(visit: &Visit, shelf: &Connection, keys: &[i64]) -> Result<Vec<Row>, Refusal> {
    let mut rows = Vec::new();
    for &key in keys {
        let stored = get(visit, shelf, key)?;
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
    shelf: &Connection,
    own: &[Field<Row>],
    keys: &[i64],
) -> Result<Table, Refusal> {
    let mut table = Table::of(&[FIRST, own].concat(), &read(visit, shelf, keys)?);
    table.hide_if_empty(&["account"]);
    if !visit.sees_others() {
        table.set_rank(&["user"], DATA_ONLY);
        table.set_rank(&["name"], 1);
    }
    Ok(table)
}
