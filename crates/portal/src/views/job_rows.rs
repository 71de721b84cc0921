//! Lists of jobs, from the queue's index or the index.

use gpuacct_views::outcome::Outcome;
use gpuacct_views::table::{self, Cell, Column, DATA_ONLY, Field, Table};
use gpuacct_views::{Judged, fields};
use rusqlite::{Connection, OptionalExtension};

use super::waiting;
use crate::error::Refusal;
use crate::portal::{Portal, Readers};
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
fn fetch(
    portal: &Portal,
    db: &Readers,
    index: &Connection,
    key: i64,
) -> rusqlite::Result<Option<Stored>> {
    let Some(mut stored) = job_index::get(index, key).optional()? else { return Ok(None) };
    if stored.queue.is_some() {
        if job_index::has_ended(&db.index, &stored)? {
            return Ok(None);
        }
        portal.snoozes.apply(&mut stored);
    }
    Ok(Some(stored))
}

pub fn get(visit: &Visit, index: &Connection, key: i64) -> Result<Option<Stored>, Refusal> {
    Ok(fetch(visit.portal, visit.db, index, key)?)
}

pub fn read(visit: &Visit, index: &Connection, keys: &[i64]) -> Result<Vec<Row>, Refusal> {
    let mut rows = Vec::new();
    for &key in keys {
        rows.extend(
            get(visit, index, key)?
                .map(|stored| (stored.judge(&visit.config), stored.queue.unwrap_or_default())),
        );
    }
    Ok(rows)
}

pub fn empty(is_queued: bool) -> Table {
    let mut table = fields::table(&OF_THE_JOB, if is_queued { QUEUED } else { ENDED });
    let last: &[_] = if is_queued {
        &["now", "cluster", "cancel_at", "snoozed_until"]
    } else {
        &["cluster", "outcome", "tone"]
    };
    let heading = |key| if key == "now" { "Now" } else { "Cluster" };
    table.columns.extend(last.iter().map(|&key| Column {
        key,
        heading: heading(key),
        rank: if key == "now" { 0 } else { DATA_ONLY },
    }));
    table
}

/// Gives the rows as they are for any visitor.
pub fn table(
    portal: &Portal,
    db: &Readers,
    is_queued: bool,
    keys: &[i64],
) -> rusqlite::Result<Table> {
    let (config, mut table) = (portal.site.config(), empty(is_queued));
    for &key in keys {
        let Some(stored) = fetch(portal, db, db.jobs(is_queued), key)? else { continue };
        let row = (stored.judge(&config), stored.queue.unwrap_or_default());
        let (job, queue) = &row;
        let (mut cells, cluster) = (
            fields::cells(&OF_THE_JOB, job, &config.advice),
            Cell::text(Some(&job.run.job.cluster)),
        );
        if is_queued {
            cells.extend(table::row(QUEUED, &row));
            let now = Cell::text(Some(waiting::in_short(queue, &portal.site)));
            cells.extend([
                now,
                cluster,
                Cell::of(Cell::Time, queue.now.cancel_at),
                Cell::of(Cell::Time, queue.now.snoozed_until),
            ]);
        } else {
            let Outcome { tone, words } = Outcome::of(job, &config.advice);
            cells.extend(table::row(ENDED, &row).into_iter().chain([
                cluster,
                Cell::Text(words),
                Cell::text(Some(tone)),
            ]));
        }
        table.rows.push(cells);
    }
    Ok(table)
}

pub fn ended(visit: &Visit, keys: &[i64]) -> Result<Table, Refusal> {
    for_people(visit, false, keys)
}

pub fn queued(visit: &Visit, keys: &[i64]) -> Result<Table, Refusal> {
    for_people(visit, true, keys)
}

/// Says so if there are more.
pub fn first_queued(visit: &Visit, keys: &[i64], most: usize) -> Result<Table, Refusal> {
    let mut table = queued(visit, &keys[..keys.len().min(most)])?;
    table.notes.extend(
        (keys.len() > most).then(|| format!("These are the first {most} of {} jobs.", keys.len())),
    );
    Ok(table)
}

pub fn for_people(visit: &Visit, is_queued: bool, keys: &[i64]) -> Result<Table, Refusal> {
    let mut table = table(visit.portal, visit.db, is_queued, keys)?;
    table.set_rank(&["cluster"], if visit.clusters.len() > 1 { 0 } else { DATA_ONLY });
    table.set_rank(&["wasted_gpu_hours"], if is_queued { 2 } else { 0 });
    table.hide_if_empty(if is_queued {
        &["account", "end", "working_pct", "wasted_gpu_hours", "wasting_gpus"]
    } else {
        &["account"]
    });
    if !visit.sees_others() || visit.param("user").is_some() || visit.path.starts_with("/users/") {
        table.set_rank(&["user"], DATA_ONLY);
        table.set_rank(&["name"], 1);
    }
    Ok(table)
}
