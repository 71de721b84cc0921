//! A row for each job.

use gpuacct_config::Advice;
use gpuacct_report::findings;

use crate::Judged;
use crate::table::{self, Cell, Column, DATA_ONLY, Field, Table};

const FIELDS: &[Field<Judged>] = &[
    ("job", "Job", 0, |it| Cell::Text(it.run.id())),
    ("cluster", "Cluster", DATA_ONLY, |it| Cell::text(Some(&it.run.job.cluster))),
    ("name", "Name", 2, |it| Cell::text(it.run.job.name.as_ref())),
    ("user", "User", 1, |it| Cell::text(Some(&it.run.job.user))),
    ("account", "Account", 8, |it| Cell::text(it.run.job.account.as_ref())),
    ("partition", "Partition", 9, |it| Cell::text(it.run.job.partition.as_ref())),
    ("state", "State", 5, |it| Cell::text(it.run.booking.state.as_ref())),
    ("start", "Start", 7, |it| Cell::of(Cell::Time, it.run.job.start)),
    ("end", "End", DATA_ONLY, |it| Cell::of(Cell::Time, it.run.job.end)),
    ("elapsed_secs", "Elapsed", 3, |it| Cell::of(Cell::Seconds, it.run.elapsed_secs())),
    ("nodes", "Nodes", DATA_ONLY, |it| {
        Cell::of(Cell::Count, Some(it.run.record.gpuacct.nodes).filter(|&n| n > 0))
    }),
    ("node_list", "Nodes", DATA_ONLY, |it| Cell::text(it.run.booking.node_list.as_ref())),
    ("gpus", "GPUs", 1, |it| {
        Cell::of(
            Cell::Count,
            it.run.record.gpuacct.gpus.max(it.run.booking.gpus.filter(|&n| n > 0)),
        )
    }),
    ("model", "Model", DATA_ONLY, |it| Cell::text(it.model())),
    ("program", "Program", DATA_ONLY, |it| Cell::text(it.program())),
    ("busy_pct", "Busy", 0, |it| Cell::of(Cell::Percent, it.time.busy_pct())),
    ("wasted_gpu_hours", "GPU-h\nwasted", 0, |it| hours(it.time.wasted)),
    ("allocated_gpu_hours", "GPU-h\nalloc", DATA_ONLY, |it| hours(it.time.allocated)),
    ("measured_gpu_hours", "GPU-h\nmeasured", DATA_ONLY, |it| hours(it.time.measured)),
    ("gpusecs", "gpusecs", DATA_ONLY, |it| Cell::of(Cell::Count, it.run.record.gpusecs)),
    ("maxgpusecs", "maxgpusecs", DATA_ONLY, |it| Cell::of(Cell::Count, it.run.record.maxgpusecs)),
    ("maxmem", "GPU mem\nmax", 4, |it| Cell::of(Cell::Bytes, it.run.record.maxmem)),
    ("summem", "GPU mem\nsum", DATA_ONLY, |it| Cell::of(Cell::Bytes, it.run.record.summem)),
    ("cpu_pct", "CPU", 6, |it| Cell::of(Cell::Percent, it.run.record.gpuacct.cpu_pct())),
    ("kwh", "kWh", DATA_ONLY, |it| Cell::of(Cell::Figure, it.cost.kwh)),
    ("cost", "Cost", 6, |it| Cell::of(Cell::Money, it.cost.total())),
    ("labels", "Labels", 7, |it| Cell::List(it.labels().collect())),
    ("source", "Source", DATA_ONLY, |it| Cell::Text(it.run.source.name())),
    ("status", "Status", DATA_ONLY, |it| Cell::text(Some(it.status()))),
    ("verdict", "Verdict", 0, |it| Cell::text(Some(it.verdict.name()))),
];

fn hours(secs: Option<u64>) -> Cell {
    Cell::hours(secs.map(|secs| secs as f64))
}

pub struct Jobs(Table);

impl Default for Jobs {
    fn default() -> Self {
        let mut table = Table::new(FIELDS);
        table.columns.push(Column { key: "findings", heading: "Findings", rank: 5 });
        Self(table)
    }
}

impl Jobs {
    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        let mut row = table::row(FIELDS, job);
        row.push(Cell::List(findings(&job.run, advice).into_iter().map(|it| it.name).collect()));
        self.0.rows.push(row);
    }

    pub fn table(mut self) -> Table {
        self.0.hide_if_empty(&["account", "cost", "labels", "findings", "cpu_pct"]);
        self.0
    }
}

type OneGpu = (String, gpuacct_record::Node, gpuacct_record::Gpu, Option<u64>);

/// A row for each GPU that those jobs' records have kept.
pub fn gpus(jobs: &[Judged]) -> Table {
    const FIELDS: &[Field<OneGpu>] = &[
        ("job", "Job", 0, |(job, ..)| Cell::Text(job.clone())),
        ("node", "Node", 0, |(_, node, ..)| Cell::Text(node.name.clone())),
        ("gpu", "GPU", 0, |(.., gpu, _)| Cell::Count(gpu.index.into())),
        ("uuid", "UUID", 0, |(.., gpu, _)| Cell::text(Some(&gpu.uuid))),
        ("model", "Model", 0, |(.., gpu, _)| Cell::text(gpu.model.as_ref())),
        ("busy_pct", "Busy", 0, |(.., gpu, ms)| Cell::of(Cell::Percent, gpu.busy_pct(*ms))),
        ("peak_bytes", "Peak", 0, |(.., gpu, _)| Cell::of(Cell::Bytes, gpu.peak_bytes)),
        ("total_bytes", "Memory", 0, |(.., gpu, _)| Cell::of(Cell::Bytes, gpu.total_bytes)),
        ("joules", "Joules", 0, |(.., gpu, _)| Cell::of(Cell::Count, gpu.joules)),
    ];
    let mut table = Table::new(FIELDS);
    for Judged { run, .. } in jobs {
        for (node, gpu) in run.record.gpuacct.each_gpu() {
            table
                .rows
                .push(table::row(FIELDS, &(run.id(), node.clone(), gpu.clone(), run.watched_ms())));
        }
    }
    table
}
