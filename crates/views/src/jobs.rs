//! A row for each job.

use gpuacct_advice::finding_names;
use gpuacct_config::Advice;
use gpuacct_record::{Figure, Scope, Unit, figures};

use crate::Judged;
use crate::table::{self, Cell, Column, DATA_ONLY, Field, Table};
use crate::unreadable::Unreadable;

const FIELDS: &[Field<Judged>] = &[
    ("job", "Job", 0, |job| Cell::Text(job.run.id())),
    ("cluster", "Cluster", DATA_ONLY, |job| Cell::text(Some(&job.run.job.cluster))),
    ("name", "Name", 2, |job| Cell::text(job.run.job.name.as_ref())),
    ("user", "User", 1, |job| Cell::text(Some(&job.run.job.user))),
    ("account", "Account", 8, |job| Cell::text(job.run.job.account.as_ref())),
    ("partition", "Partition", 9, |job| Cell::text(job.run.job.partition.as_ref())),
    ("state", "State", 5, |job| Cell::text(job.run.booking.state.as_ref())),
    ("start", "Start", 7, |job| time_in_cut(job, job.run.job.start)),
    ("end", "End", DATA_ONLY, |job| time_in_cut(job, job.run.job.end)),
    ("elapsed_secs", "Elapsed", 3, |job| {
        Cell::of(Cell::Seconds, job.run.elapsed_secs().map(|secs| job.counted(secs)))
    }),
    ("nodes", "Nodes", DATA_ONLY, |job| {
        Cell::of(Cell::Count, Some(job.run.record.gpuacct.nodes).filter(|&n| n > 0))
    }),
    ("node_list", "Nodes", DATA_ONLY, |job| Cell::text(job.run.booking.node_list.as_ref())),
    ("gpus", "GPUs", 1, |job| {
        Cell::of(
            Cell::Count,
            job.run.record.gpuacct.gpus.max(job.run.booking.gpus.filter(|&n| n > 0)),
        )
    }),
    ("model", "Model", DATA_ONLY, |job| Cell::text(job.model())),
    ("program", "Program", DATA_ONLY, |job| Cell::text(job.program())),
    ("busy_pct", "Busy", 0, |job| Cell::of(Cell::Percent, job.time.busy_pct())),
    ("wasted_gpu_hours", "GPU-h\nwasted", 0, |job| hours(job, job.time.wasted)),
    ("allocated_gpu_hours", "GPU-h\nalloc", DATA_ONLY, |job| hours(job, job.time.allocated)),
    ("measured_gpu_hours", "GPU-h\nmeasured", DATA_ONLY, |job| hours(job, job.time.measured)),
    ("gpusecs", "gpusecs", DATA_ONLY, |job| Cell::of(Cell::Count, job.run.record.gpusecs)),
    ("maxgpusecs", "maxgpusecs", DATA_ONLY, |job| Cell::of(Cell::Count, job.run.record.maxgpusecs)),
    ("maxmem", "GPU mem\nmax", 4, |job| Cell::of(Cell::Bytes, job.run.record.maxmem)),
    ("summem", "GPU mem\nsum", DATA_ONLY, |job| Cell::of(Cell::Bytes, job.run.record.summem)),
    ("cpu_pct", "CPU", 6, |job| Cell::of(Cell::Percent, job.run.record.gpuacct.cpu_pct())),
    ("kwh", "kWh", DATA_ONLY, |job| {
        Cell::of(Cell::Figure, job.cost.kwh.map(|kwh| kwh * job.share()))
    }),
    ("cost", "Cost", 6, |job| {
        Cell::of(Cell::Money, job.cost.total().map(|cost| cost * job.share()))
    }),
    ("labels", "Labels", 7, |job| Cell::List(job.labels().collect())),
    ("source", "Source", DATA_ONLY, |job| Cell::Text(job.run.source.name())),
    ("status", "Status", DATA_ONLY, |job| Cell::text(Some(job.status()))),
    ("verdict", "Verdict", 0, |job| Cell::text(Some(job.verdict.name()))),
];

/// More of Slurm's facts, and names. They stay out of the usual columns, which end with the figures, so that a
/// new figure moves no column.
const ON_REQUEST: &[Field<Judged>] = &[
    ("raw_job", "Raw id", DATA_ONLY, |job| Cell::Text(job.run.job.id.to_string())),
    ("qos", "QOS", DATA_ONLY, |job| Cell::text(job.qos.as_ref())),
    ("submit", "Submit", DATA_ONLY, |job| Cell::of(Cell::Time, job.run.job.submit)),
    ("eligible", "Eligible", DATA_ONLY, |job| Cell::of(Cell::Time, job.run.job.eligible)),
    ("time_limit", "Timelimit", DATA_ONLY, |job| Cell::text(job.run.job.time_limit.as_ref())),
    ("cpus", "CPUs", DATA_ONLY, |job| Cell::of(Cell::Count, job.run.booking.cpus)),
    ("software", "Software", DATA_ONLY, |job| Cell::text(job.software())),
    ("modules", "Modules", DATA_ONLY, |job| names(&job.run.record.gpuacct.software.modules)),
    ("containers", "Containers", DATA_ONLY, |job| {
        names(&job.run.record.gpuacct.software.containers)
    }),
    ("cuda", "CUDA", DATA_ONLY, |job| names(&job.run.record.gpuacct.software.cuda)),
    ("nccl", "NCCL", DATA_ONLY, |job| names(&job.run.record.gpuacct.software.nccl)),
    ("file_systems", "File systems", DATA_ONLY, |job| {
        names(job.run.record.gpuacct.file_systems.keys())
    }),
];

fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> Cell {
    Cell::List(names.into_iter().cloned().collect())
}

fn time_in_cut(job: &Judged, time: Option<i64>) -> Cell {
    let in_cut = |time: i64| job.cut.map_or(time, |cut| time.max(cut.start).min(cut.end));
    Cell::of(Cell::Time, time.map(in_cut))
}

fn hours(job: &Judged, secs: Option<u64>) -> Cell {
    Cell::hours(secs.map(|secs| secs as f64 * job.share()))
}

/// This column names the figures that some of the job's nodes or GPUs are missing from.
const INCOMPLETE: &str = "incomplete_figures";

pub(crate) fn data_column(key: &'static str) -> Column {
    Column { key, heading: key, rank: DATA_ONLY }
}

pub(crate) fn cell(figure: &Figure, values: &[(&Figure, u64)]) -> Cell {
    let kind = match figure.unit {
        Unit::Bytes => Cell::Bytes,
        Unit::Percent => Cell::Percent,
        Unit::Count | Unit::Mebibytes | Unit::Milliseconds | Unit::Hundredths | Unit::Joules => {
            Cell::Count
        }
    };
    Cell::of(
        kind,
        values.iter().find(|(known, _)| known.name == figure.name).map(|&(_, value)| value),
    )
}

pub struct Jobs {
    table: Table,
    on_request: &'static [Field<Judged>],
    unreadable: Unreadable,
}

impl Default for Jobs {
    fn default() -> Self {
        let mut table = Table::new(FIELDS);
        table.columns.push(Column { key: "findings", heading: "Findings", rank: 5 });
        table.columns.push(Column { key: "working_pct", heading: "Working", rank: 4 });
        let names = [INCOMPLETE].into_iter().chain(figures().iter().map(|figure| figure.name));
        table.columns.extend(names.map(data_column));
        Self { table, on_request: &[], unreadable: Unreadable::default() }
    }
}

impl Jobs {
    /// Also has the columns that are shown only to those who ask for them by name.
    pub fn with_columns_on_request() -> Self {
        let mut jobs = Self { on_request: ON_REQUEST, ..Self::default() };
        jobs.table.columns.extend(Table::new(ON_REQUEST).columns);
        jobs
    }

    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        let mut row = table::row(FIELDS, job);
        row.push(Cell::List(finding_names(&job.run, advice)));
        row.push(Cell::of(Cell::Percent, job.time.waiting.and(job.time.working_pct())));
        let totals = job.run.record.gpuacct.known_totals();
        let incomplete = totals.iter().filter(|total| !total.is_whole);
        row.push(Cell::List(incomplete.map(|total| total.figure.name.to_owned()).collect()));
        let values: Vec<_> = totals.iter().map(|total| (total.figure, total.value)).collect();
        row.extend(figures().iter().map(|figure| cell(figure, &values)));
        row.extend(table::row(self.on_request, job));
        self.table.rows.push(row);
        self.unreadable.add(&job.run);
    }

    /// The rows so far. A caller may take out those that it has printed or won't need.
    pub fn so_far(&mut self) -> &mut Table {
        &mut self.table
    }

    pub fn table(mut self) -> Table {
        self.table.hide_if_empty(&[
            "account",
            "cost",
            "labels",
            "findings",
            "cpu_pct",
            "working_pct",
        ]);
        self.table.notes.extend(self.unreadable.note());
        self.table
    }
}

type OneGpu = (String, gpuacct_record::Node, gpuacct_record::Gpu, Option<u64>);

/// A row for each GPU that those jobs' records have kept. Each repeats the figures of its node.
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
    let key = |figure: &Figure| if figure.scope == Scope::Node { figure.path } else { figure.name };
    table.columns.extend(figures().iter().map(key).map(data_column));
    for Judged { run, .. } in jobs {
        for (node, gpu) in run.record.gpuacct.each_gpu() {
            let mut row =
                table::row(FIELDS, &(run.id(), node.clone(), gpu.clone(), run.watched_ms()));
            let values: Vec<_> = node.figures().chain(gpu.figures()).collect();
            row.extend(figures().iter().map(|figure| cell(figure, &values)));
            table.rows.push(row);
        }
    }
    table
}
