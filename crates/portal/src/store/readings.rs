//! Running jobs' readings from the relay, which are much finer than a record's timeline.
//!
//! Most are counters, so any two readings give the exact mean between them. A chart of any length
//! therefore needs only a few hundred.

use std::collections::BTreeMap;
use std::path::Path;

use gpuacct_config::PortalSettings;
use gpuacct_protocol::running::Figures;
use gpuacct_record::units::MIB;
use gpuacct_record::{Job, Progress};
use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::database;
use crate::error::Error;

const MOST_STEPS: i64 = 240;
const NODE_SERIES: [&str; 4] = ["cpu_pct", "files_mib_s", "net_mib_s", "node_w"];
/// A value at one moment stands for this long to either side at most, so that a gap stays one.
const MOMENT_LASTS_SECS: i64 = 120;
const DROPPED_AT_ONCE: u64 = 500;

pub fn open(path: &Path) -> Result<Connection, Error> {
    database::open_disposable(
        path,
        "CREATE TABLE IF NOT EXISTS readings (raw_id INT, start INT, node TEXT, time INT, json TEXT,
           UNIQUE (raw_id, start, node, time) ON CONFLICT IGNORE);",
    )
}

/// A series, its GPU if it has one, a sum, and what that sum is over. Without the last, it is a
/// value at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample(pub String, pub Option<u32>, pub u64, pub Option<u64>);

pub struct NodeReading {
    pub node: String,
    pub time: i64,
    pub samples: Vec<Sample>,
}

impl NodeReading {
    pub fn of(Figures { so_far, vitals }: &Figures, now_ms: i64) -> Self {
        let counter = |name: &str, gpu, (sum, over)| Sample(name.to_owned(), gpu, sum, Some(over));
        let mut samples = Vec::new();
        // MIG instances of one GPU share its index.
        let is_own = |index| vitals.gpus.iter().filter(|gpu| gpu.index == index).count() == 1;
        for gpu in vitals.gpus.iter().filter(|gpu| is_own(gpu.index)) {
            let moment = |name: &str, value| Sample(name.to_owned(), Some(gpu.index), value, None);
            let working = gpu.so_far_ms.map(|(ms, all)| (ms.saturating_mul(100), all));
            samples.extend(working.map(|sums| counter("working_pct", Some(gpu.index), sums)));
            samples.extend(gpu.used_bytes.map(|bytes| moment("mem_mib", bytes.div_ceil(MIB))));
            samples.extend(gpu.power_mw.map(|mw| moment("power_w", mw / 1000)));
        }
        let timeline = so_far.tally.timeline();
        samples.extend(
            NODE_SERIES.iter().filter_map(|name| Some(counter(name, None, timeline.sums(name)?))),
        );
        let time = now_ms.saturating_sub_unsigned(vitals.age_ms).div_euclid(1000);
        Self { node: so_far.node.clone(), time, samples }
    }

    pub fn add_progress(&mut self, progress: &Progress) {
        let sums = progress.last.zip(progress.iterations);
        self.samples.extend(sums.map(|(last, count)| {
            Sample("iteration_secs".to_owned(), None, last.unsigned_abs(), Some(count))
        }));
    }

    /// The relay gives the same report again until the node sends the next.
    pub fn put(&self, db: &Connection, job: &Job) -> Result<()> {
        let mut insert = db.prepare_cached(
            "INSERT INTO readings SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS
               (SELECT 1 FROM readings WHERE raw_id = ?1 AND start = ?2 AND node = ?3 AND time >= ?4 - 1)",
        )?;
        insert
            .execute(params![job.id.0, job.start, self.node, self.time, json!(self.samples)])
            .map(drop)
    }
}

/// Drops the oldest readings until the rest are within the site's time and size.
pub fn trim(db: &Connection, settings: &PortalSettings, now: i64) -> Result<()> {
    let oldest = now.saturating_sub_unsigned(settings.readings_days * 86_400);
    let mut drop_some = db.prepare_cached(
        "DELETE FROM readings WHERE rowid IN (SELECT rowid FROM readings ORDER BY rowid LIMIT ?) AND (time < ? OR ?)",
    )?;
    loop {
        let is_full = database::used_bytes(db)? > settings.readings_max_bytes;
        if drop_some.execute(params![DROPPED_AT_ONCE, oldest, is_full])? == 0 {
            return Ok(());
        }
    }
}

/// Lines with one value for each step, as in a record's timeline.
#[derive(Debug, Serialize)]
pub struct Lines {
    pub start: i64,
    pub step_secs: i64,
    pub lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub series: String,
    pub node: String,
    pub gpu: Option<u32>,
    pub values: Vec<Option<f64>>,
}

/// Gives the lines of those nodes from `start` to `end`, or `None` if there are no readings.
pub fn lines(
    db: &Connection,
    job: &Job,
    nodes: &[String],
    (start, end): (i64, i64),
) -> Result<Option<Lines>> {
    let step_secs = ((end - start) / MOST_STEPS + 1).max(1);
    let steps = (end - start + step_secs - 1) / step_secs;
    let mut lines = Vec::new();
    for node in nodes {
        let mut by_line = BTreeMap::<_, Vec<_>>::new();
        for (time, samples) in spaced_out(db, job, node, (start, end), step_secs)? {
            for Sample(series, gpu, sum, over) in samples {
                by_line.entry((series, gpu)).or_default().push((time, sum, over));
            }
        }
        for ((series, gpu), points) in by_line {
            let spans = spans(&points, step_secs.max(MOMENT_LASTS_SECS));
            let value = |step: i64| {
                let middle = (start + step * step_secs + step_secs / 2).min(end - 1);
                let span = spans.get(spans.partition_point(|span| span.1 <= middle))?;
                (span.0 <= middle).then_some((span.2 * 100.0).round() / 100.0)
            };
            let values: Vec<_> = (0..steps).map(value).collect();
            if values.iter().any(Option::is_some) {
                lines.push(Line { series, node: node.clone(), gpu, values });
            }
        }
    }
    Ok((!lines.is_empty()).then_some(Lines { start, step_secs, lines }))
}

/// Picks a reading for each step, with one before the start and one past the end.
fn spaced_out(
    db: &Connection,
    job: &Job,
    node: &str,
    (start, end): (i64, i64),
    step_secs: i64,
) -> Result<Vec<(i64, Vec<Sample>)>> {
    let one = |condition: &str, time: i64| {
        let sql = format!(
            "SELECT time, json FROM readings WHERE raw_id = ? AND start = ? AND node = ? AND {condition} LIMIT 1"
        );
        let row =
            db.prepare_cached(&sql)?.query_row(params![job.id.0, job.start, node, time], |row| {
                Ok((
                    row.get::<_, i64>(0)?,
                    serde_json::from_str(row.get_ref(1)?.as_str()?).unwrap_or_default(),
                ))
            });
        row.optional()
    };
    let (mut readings, mut from) =
        (Vec::from_iter(one("time < ? ORDER BY time DESC", start)?), start);
    while let Some((time, samples)) = one("time >= ? ORDER BY time", from)? {
        readings.push((time, samples));
        if time >= end {
            return Ok(readings);
        }
        from = end.min(start + ((time - start) / step_secs + 1) * step_secs);
    }
    let last = one("time < ? ORDER BY time DESC", end)?;
    readings.extend(last.filter(|last| Some(last.0) > readings.last().map(|before| before.0)));
    Ok(readings)
}

/// Gives each stretch between two readings with its value. A counter that stands still, as the
/// iterations do between two looks at the output, lengthens the stretch. One that falls ends it.
fn spans(points: &[(i64, u64, Option<u64>)], reach_secs: i64) -> Vec<(i64, i64, f64)> {
    let (mut spans, Some(mut last)) = (Vec::new(), points.first().copied()) else {
        return Vec::new();
    };
    for &(time, sum, over) in &points[1..] {
        let value = match over.zip(last.2) {
            Some((now, then)) if now == then => continue,
            Some((now, then)) => sum
                .checked_sub(last.1)
                .zip(now.checked_sub(then))
                .map(|(rise, over)| rise as f64 / over as f64),
            None => {
                let middle = last.0.midpoint(time);
                spans.push((last.0, middle.min(last.0 + reach_secs), last.1 as f64));
                spans.push((middle.max(time - reach_secs), time, sum as f64));
                None
            }
        };
        spans.extend(value.map(|value| (last.0, time, value)));
        last = (time, sum, over);
    }
    spans
}
