//! A row for each running job.

use gpuacct_advice::waits_for;
use gpuacct_config::Advice;
use gpuacct_record::{Figure, Node, Progress, figures};

use super::running::{Running, idle_and_hung_secs, recent_ms, sum, wasting, working_pct};
use crate::jobs::{cell, data_column};
use crate::table::{self, Cell, Column, DATA_ONLY, Field, Table};

/// A job and its activity.
type Row = (Running, &'static str);

const FIELDS: &[Field<Row>] = &[
    ("job", "Job", 0, |(now, _)| Cell::Text(now.job.run.id())),
    ("name", "Name", 4, |(now, _)| Cell::text(now.job.run.job.name.as_ref())),
    ("user", "User", 0, |(now, _)| Cell::text(Some(&now.job.run.job.user))),
    ("account", "Account", 9, |(now, _)| Cell::text(now.job.run.job.account.as_ref())),
    ("partition", "Partition", DATA_ONLY, |(now, _)| {
        Cell::text(now.job.run.job.partition.as_ref())
    }),
    ("qos", "QOS", DATA_ONLY, |(now, _)| Cell::text(now.job.qos.as_ref())),
    ("state", "State", DATA_ONLY, |(now, _)| Cell::text(now.job.run.booking.state.as_ref())),
    ("start", "Start", DATA_ONLY, |(now, _)| Cell::of(Cell::Time, now.job.run.job.start)),
    ("elapsed_secs", "Elapsed", 8, |(now, _)| {
        Cell::of(Cell::Seconds, now.job.run.booking.elapsed_secs)
    }),
    ("node_list", "Nodes", DATA_ONLY, |(now, _)| {
        Cell::text(now.job.run.booking.node_list.as_ref())
    }),
    ("gpus", "GPUs", 0, |(now, _)| Cell::of(Cell::Count, now.job.gpus())),
    ("activity", "Doing", 0, |&(_, activity)| Cell::text(Some(activity))),
    ("idle_secs", "Idle\nfor", 1, |(now, _)| {
        Cell::of(Cell::Seconds, now.lull().map(|lull| idle_and_hung_secs(lull)[0]))
    }),
    ("hung_secs", "Waiting\nfor", 1, |(now, _)| {
        Cell::of(Cell::Seconds, now.lull().map(|lull| idle_and_hung_secs(lull)[1]))
    }),
    ("recent_working_pct", "Working\n10 min", 0, |(now, _)| {
        Cell::of(Cell::Percent, working_pct(now.all_gpus().and_then(recent_ms)))
    }),
    ("working_pct", "Working\nso far", 3, |(now, _)| {
        Cell::of(Cell::Percent, now.all_gpus().and(now.job.time.working_pct()))
    }),
    ("wasting_gpus", "GPUs\nwasting", 0, |(now, _)| {
        let hundredths = now.all_gpus().filter(|_| now.can_waste()).and_then(wasting);
        Cell::of(Cell::Figure, hundredths.map(|count| count as f64 / 100.0))
    }),
    ("wasted_gpu_hours", "GPU-h\nwasted", 3, |(now, _)| {
        Cell::hours(now.job.time.wasted.map(|secs| secs as f64))
    }),
    ("gpu_memory_bytes", "GPU\nmemory", 5, |(now, _)| {
        Cell::of(Cell::Bytes, now.all_gpus().and_then(|gpus| sum(gpus, |gpu| gpu.used_bytes)))
    }),
    ("power_watts", "Watts", 6, |(now, _)| {
        Cell::of(
            Cell::Count,
            now.all_gpus().and_then(|gpus| sum(gpus, |gpu| gpu.power_mw)).map(|mw| mw / 1000),
        )
    }),
    ("progress", "Progress", 7, |(now, _)| Cell::text(progress(now).and_then(in_words))),
    ("iteration", "Iteration", DATA_ONLY, |(now, _)| {
        Cell::of(Cell::Count, progress(now).and_then(|known| known.last_iteration))
    }),
    ("planned_iterations", "Planned", DATA_ONLY, |(now, _)| {
        Cell::of(Cell::Count, progress(now).and_then(|known| known.planned_iterations))
    }),
    ("policy", "Policy", 2, |(now, activity)| Cell::text(policy(now, activity))),
    ("cancel_at", "Cancel at", DATA_ONLY, |(now, activity)| {
        Cell::of(Cell::Time, due(now, activity))
    }),
    ("age_secs", "Age\n(s)", 1, |(now, _)| Cell::of(Cell::Count, now.age_secs())),
];

fn progress(now: &Running) -> Option<&Progress> {
    now.job.run.record.gpuacct.output.as_ref()?.progress.as_ref()
}

fn in_words(progress: &Progress) -> Option<String> {
    let planned = progress.planned_iterations.map(|all| format!(" of {all}")).unwrap_or_default();
    Some(format!("{}{planned}", progress.last_iteration.or(progress.iterations)?))
}

/// The job's first node learns of a snooze or of new work only at its next look.
fn due(now: &Running, activity: &str) -> Option<i64> {
    let idle = now.job.run.record.gpuacct.idle.as_ref()?;
    idle.due.filter(|_| !idle.dry_run && !now.is_snoozed && activity != "working")
}

fn policy(now: &Running, activity: &str) -> Option<&'static str> {
    let idle =
        now.job.run.record.gpuacct.idle.as_ref().filter(|idle| idle.warnings > 0 && !idle.dry_run);
    match idle {
        _ if now.is_snoozed => Some("snoozed"),
        _ if due(now, activity).is_some() => Some("to be cancelled"),
        idle => idle.map(|idle| if idle.blips { "warned for blips" } else { "warned" }),
    }
}

fn host_figures() -> impl Iterator<Item = &'static Figure> {
    figures().iter().filter(|figure| figure.explains_waits())
}

pub struct Jobs(Table);

impl Default for Jobs {
    fn default() -> Self {
        let mut table = Table::new(FIELDS);
        table.columns.push(Column { key: "waits_for", heading: "Waits\nfor", rank: 2 });
        table.columns.extend(host_figures().map(|figure| data_column(figure.name)));
        Self(table)
    }
}

impl Jobs {
    pub fn add(&mut self, job: Running, advice: &Advice) {
        let activity = job.activity(advice);
        let run = &job.job.run;
        let cause = waits_for(run, advice);
        let host = Node { host: Some(run.record.gpuacct.own_host()), ..Node::default() };
        let values: Vec<_> = host.figures().collect();
        let mut row = table::row(FIELDS, &(job, activity));
        row.push(Cell::text(cause));
        row.extend(host_figures().map(|figure| cell(figure, &values)));
        self.0.rows.push(row);
    }

    /// The jobs that waste the most now come first.
    pub fn table(self) -> Table {
        let mut table = self.0;
        for key in ["wasted_gpu_hours", "wasting_gpus"] {
            table.sort(key, false).expect("it is among the columns");
        }
        table.hide_if_empty(&["account", "progress", "policy", "waits_for"]);
        let hung = table.place("hung_secs").expect("it is among the columns");
        if !table.rows.iter().any(|row| matches!(row[hung], Cell::Seconds(1..))) {
            table.columns[hung].rank = DATA_ONLY;
        }
        table
    }
}
