//! A row for each running job.

use gpuacct_config::Advice;
use gpuacct_record::{Figure, Node, Progress, figures};

use super::running::{Running, sum};
use super::status::Status;
use crate::fields;
use crate::jobs::{cell, data_column};
use crate::table::{self, Cell, DATA_ONLY, Field, Table};

const OF_THE_JOB: [(&str, u8); 11] = [
    ("job", 0),
    ("name", 4),
    ("user", 0),
    ("account", 9),
    ("partition", DATA_ONLY),
    ("qos", DATA_ONLY),
    ("state", DATA_ONLY),
    ("start", DATA_ONLY),
    ("elapsed_secs", 8),
    ("node_list", DATA_ONLY),
    ("gpus", 0),
];

const FIELDS: &[Field<(Running, Status)>] = &[
    ("activity", "Doing", 0, |(_, status)| Cell::text(status.activity.as_ref())),
    ("idle_secs", "Idle\nfor", 1, |(_, status)| Cell::of(Cell::Seconds, status.idle_secs)),
    ("hung_secs", "Waiting\nfor", 1, |(_, status)| Cell::of(Cell::Seconds, status.hung_secs)),
    ("recent_working_pct", "Working\n10 min", 0, |(_, status)| {
        Cell::of(Cell::Percent, status.recent_working_pct)
    }),
    ("working_pct", "Working\nso far", 3, |(now, _)| {
        Cell::of(Cell::Percent, now.all_gpus().and(now.job.time.working_pct()))
    }),
    ("wasting_gpus", "GPUs\nwasting", 0, |(_, status)| Cell::of(Cell::Figure, status.wasting_gpus)),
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
    ("policy", "Policy", 2, |(_, status)| Cell::text(status.policy.as_ref())),
    ("cancel_at", "Cancel at", DATA_ONLY, |(_, status)| Cell::of(Cell::Time, status.cancel_at)),
    ("age_secs", "Age\n(s)", 1, |(_, status)| Cell::of(Cell::Count, status.age_secs)),
    ("waits_for", "Waits\nfor", 2, |(_, status)| Cell::text(status.waits_for.as_ref())),
];

fn progress(now: &Running) -> Option<&Progress> {
    now.job.run.record.gpuacct.output.as_ref()?.progress.as_ref()
}

fn in_words(progress: &Progress) -> Option<String> {
    let planned = progress.planned_iterations.map(|all| format!(" of {all}")).unwrap_or_default();
    Some(format!("{}{planned}", progress.last_iteration.or(progress.iterations)?))
}

fn host_figures() -> impl Iterator<Item = &'static Figure> {
    figures().iter().filter(|figure| figure.explains_waits)
}

pub struct Jobs(Table);

impl Default for Jobs {
    fn default() -> Self {
        let mut table = fields::table(&OF_THE_JOB, FIELDS);
        table.columns.extend(host_figures().map(|figure| data_column(figure.name)));
        Self(table)
    }
}

impl Jobs {
    pub fn add(&mut self, job: Running, advice: &Advice) {
        let host = Node { host: Some(job.job.run.record.gpuacct.own_host()), ..Node::default() };
        let values: Vec<_> = host.figures().collect();
        let (mut row, status) = (fields::cells(&OF_THE_JOB, &job.job, advice), job.status(advice));
        row.extend(table::row(FIELDS, &(job, status)));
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
