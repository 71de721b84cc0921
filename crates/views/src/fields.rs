//! Every field of a job, each declared once.
//!
//! Columns, filters, groups and search all come from this table, for the command, the static pages
//! and the portal alike.

use gpuacct_advice::finding_names;
use gpuacct_config::Advice;
use gpuacct_record::{Details, Job, Part, Progress};

use crate::judged::joined;
use crate::table::{Cell, Column, DATA_ONLY, Field, Table};
use crate::{Judged, charge};

pub struct JobField {
    pub column: Column,
    value: Value,
    pub(crate) place: Place,
    /// Jobs are filtered and searched by this field under that name.
    pub name: Option<&'static str>,
    /// Jobs can be grouped by that name too. This is the heading of the groups' column.
    pub(crate) group: Option<&'static str>,
}

enum Value {
    Plain(fn(&Judged) -> Cell),
    Advised(fn(&Judged, &Advice) -> Cell),
}

/// Where it stands among the columns of `gpuacct jobs`. Released columns keep their places.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    BeforeFigures,
    AfterFigures,
    Last,
    OnRequest,
    /// It is no column.
    Nowhere,
}

const fn field(
    key: &'static str,
    heading: &'static str,
    rank: u8,
    value: fn(&Judged) -> Cell,
) -> JobField {
    let column = Column { key, heading, rank };
    JobField {
        column,
        value: Value::Plain(value),
        place: Place::BeforeFigures,
        name: None,
        group: None,
    }
}

/// Only JSON and CSV have it, unless it is asked for.
const fn data(key: &'static str, heading: &'static str, value: fn(&Judged) -> Cell) -> JobField {
    field(key, heading, DATA_ONLY, value)
}

const fn part(key: &'static str, heading: &'static str, value: fn(&Judged) -> Cell) -> JobField {
    JobField { place: Place::AfterFigures, ..data(key, heading, value) }
}

const fn last(key: &'static str, heading: &'static str, value: fn(&Judged) -> Cell) -> JobField {
    JobField { place: Place::Last, ..data(key, heading, value) }
}

const fn on_request(
    key: &'static str,
    heading: &'static str,
    value: fn(&Judged) -> Cell,
) -> JobField {
    JobField { place: Place::OnRequest, ..data(key, heading, value) }
}

const fn no_column(key: &'static str, value: fn(&Judged) -> Cell) -> JobField {
    JobField { place: Place::Nowhere, name: Some(key), ..data(key, key, value) }
}

#[rustfmt::skip]
pub static FIELDS: &[JobField] = &[
    field("job", "Job", 0, |job| Cell::Text(job.run.id())),
    data("cluster", "Cluster", |job| Cell::text(Some(&row(job).cluster))).grouped_by("cluster", "Cluster"),
    field("name", "Name", 2, |job| Cell::text(row(job).name.as_ref())).grouped_by("name", "Name"),
    field("user", "User", 1, |job| Cell::text(Some(&row(job).user))).grouped_by("user", "User"),
    field("account", "Account", 8, |job| Cell::text(row(job).account.as_ref())).grouped_by("account", "Account"),
    no_column("own_account", |job| Cell::text(row(job).account.as_ref())).grouped_by("own_account", "Account"),
    field("partition", "Partition", 9, |job| Cell::text(row(job).partition.as_ref())).grouped_by("partition", "Partition"),
    field("state", "State", 5, |job| Cell::text(row(job).state_name())).grouped_by("state", "State"),
    field("start", "Start", 7, |job| time_in_cut(job, row(job).start)),
    data("end", "End", |job| time_in_cut(job, row(job).end)),
    field("elapsed_secs", "Elapsed", 3, elapsed),
    data("nodes", "Nodes", |job| Cell::of(Cell::Count, Some(details(job).nodes).filter(|&nodes| nodes > 0))),
    data("node_list", "Nodes", |job| Cell::text(row(job).node_list.as_ref())),
    no_column("node", |job| list(&job.nodes())).grouped_by("node", "Node"),
    field("gpus", "GPUs", 1, |job| Cell::of(Cell::Count, details(job).gpus.max(row(job).gpus.filter(|&gpus| gpus > 0)))),
    data("model", "Model", |job| Cell::text(job.model())).grouped_by("model", "Model"),
    no_column("gpu_type", |job| Cell::text(row(job).gpu_type.clone().or_else(|| job.model()))),
    data("program", "Program", |job| Cell::text(job.program())).grouped_by("program", "Program"),
    field("busy_pct", "Busy", 0, |job| Cell::of(Cell::Percent, job.time.busy_pct())),
    field("wasted_gpu_hours", "GPU-h\nwasted", 0, |job| hours(job, job.time.wasted)),
    data("allocated_gpu_hours", "GPU-h\nalloc", |job| hours(job, job.time.allocated)),
    data("measured_gpu_hours", "GPU-h\nmeasured", |job| hours(job, job.time.measured)),
    data("gpusecs", "gpusecs", |job| Cell::of(Cell::Count, job.run.record.gpusecs)),
    data("maxgpusecs", "maxgpusecs", |job| Cell::of(Cell::Count, job.run.record.maxgpusecs)),
    field("maxmem", "GPU mem\nmax", 4, |job| Cell::of(Cell::Bytes, job.run.record.maxmem)),
    data("summem", "GPU mem\nsum", |job| Cell::of(Cell::Bytes, job.run.record.summem)),
    field("cpu_pct", "CPU", 6, |job| Cell::of(Cell::Percent, details(job).cpu_pct())),
    data("kwh", "kWh", |job| Cell::of(Cell::Figure, counted(job, job.cost.kwh))),
    field("cost", "Cost", 6, |job| Cell::of(Cell::Money, counted(job, job.charge.cost))),
    field("labels", "Labels", 7, |job| Cell::List(job.labels().collect())).grouped_by("label", "Label"),
    data("source", "Source", |job| Cell::Text(job.run.source.to_string())),
    data("status", "Status", |job| Cell::text(Some(job.status()))).found_by("status"),
    field("verdict", "Verdict", 0, |job| Cell::text(Some(job.verdict.name()))).found_by("verdict"),
    JobField { value: Value::Advised(findings), ..field("findings", "Findings", 5, |_| Cell::Unknown) }.found_by("finding"),
    // Where waiting is unknown, the pages show the busy share here, and `gpuacct jobs` shows none.
    JobField { place: Place::Nowhere, ..data("working_pct", "Working", |job| Cell::of(Cell::Percent, job.time.working_pct())) },
    field("working_pct", "Working", 4, |job| Cell::of(Cell::Percent, job.time.waiting.and(job.time.working_pct()))),
    part("working_gpu_hours", "GPU-h\nworking", |job| hours_of(job, Part::Working)),
    part("waiting_gpu_hours", "GPU-h\nwaiting", |job| hours_of(job, Part::Waiting)),
    part("idle_gpu_hours", "GPU-h\nidle", |job| hours_of(job, Part::Idle)),
    part("site_gpu_hours", "GPU-h\nsite", |job| hours_of(job, Part::Site)),
    part("fault_gpu_hours", "GPU-h\nfault", |job| hours_of(job, Part::Fault)),
    part("unmeasured_gpu_hours", "GPU-h\nunmeasured", |job| hours_of(job, Part::Unmeasured)),
    last("billing_hours", "Billing\nhours", |job| Cell::hours(counted(job, job.charge.billing_secs))),
    last("factored_billing_hours", "Factored\nhours", |job| Cell::hours(counted(job, job.charge.billing_secs.zip(row(job).usage_factor).map(|(secs, factor)| secs * factor)))),
    last("credit", "Credit", |job| Cell::of(Cell::Money, counted(job, job.charge.credit))),
    last("cost_leaves_out", "Cost\nleaves out", |job| Cell::List(charge::named(job.charge.lacks).into())),
    JobField { place: Place::Last, ..field("iterations", "Iterations", 8, |job| Cell::of(Cell::Count, progress(job).and_then(|progress| progress.iterations))) },
    last("last_iteration", "Last\niteration", |job| Cell::of(Cell::Count, progress(job).and_then(|progress| progress.last_iteration))),
    last("planned_iterations", "Planned\niterations", |job| Cell::of(Cell::Count, progress(job).and_then(|progress| progress.planned_iterations))),
    JobField { place: Place::Last, ..field("iteration_secs", "Seconds\neach", 8, |job| Cell::of(Cell::Figure, progress(job).and_then(|progress| Some(progress.iteration_us?.median as f64 / 1e6)))) },
    on_request("raw_job", "Raw id", |job| Cell::Text(row(job).id.to_string())),
    on_request("qos", "QOS", |job| Cell::text(row(job).qos.as_ref())).grouped_by("qos", "QOS"),
    on_request("submit", "Submit", |job| Cell::of(Cell::Time, row(job).submit)),
    on_request("eligible", "Eligible", |job| Cell::of(Cell::Time, row(job).eligible)),
    on_request("time_limit", "Timelimit", |job| Cell::text(row(job).time_limit.as_ref())),
    on_request("cpus", "CPUs", |job| Cell::of(Cell::Count, row(job).cpus)),
    on_request("software", "Software", |job| Cell::text(job.software())).grouped_by("software", "Software"),
    no_column("framework", |job| together(&details(job).software.frameworks)).grouped_by("framework", "Framework"),
    on_request("modules", "Modules", |job| list(&details(job).software.modules)).grouped_by("module", "Module"),
    on_request("containers", "Containers", |job| list(&details(job).software.containers)).grouped_by("container", "Container"),
    on_request("cuda", "CUDA", |job| list(&details(job).software.cuda)).grouped_by("cuda", "CUDA"),
    on_request("nccl", "NCCL", |job| list(&details(job).software.nccl)).grouped_by("nccl", "NCCL"),
    on_request("file_systems", "File systems", |job| list(details(job).file_systems.keys())),
    no_column("filesystem", busiest_file_system).grouped_by("filesystem", "File system"),
];

impl JobField {
    const fn found_by(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    const fn grouped_by(self, name: &'static str, heading: &'static str) -> Self {
        Self { group: Some(heading), ..self.found_by(name) }
    }

    /// Finds a field by its column's key, or by its name. The key comes from the code.
    pub fn of(key: &str) -> &'static Self {
        let mut fields = FIELDS.iter();
        fields
            .find(|field| field.column.key == key || field.name == Some(key))
            .expect("it is in the table")
    }

    pub fn cell(&self, job: &Judged, advice: &Advice) -> Cell {
        match self.value {
            Value::Plain(value) => value(job),
            Value::Advised(value) => value(job, advice),
        }
    }

    /// Gives the value of a field that doesn't depend on the site's thresholds.
    pub(crate) fn plain_cell(&self, job: &Judged) -> Cell {
        if let Value::Plain(value) = self.value { value(job) } else { Cell::Unknown }
    }
}

/// Starts a table with those fields of a job, each with its rank there, and then its own columns.
pub fn table<T>(keys: &[(&str, u8)], own: &[Field<T>]) -> Table {
    let mut table = Table::new(own);
    table
        .columns
        .splice(..0, keys.iter().map(|&(key, rank)| Column { rank, ..JobField::of(key).column }));
    table
}

/// Starts a row of such a table.
pub fn cells(keys: &[(&str, u8)], job: &Judged, advice: &Advice) -> Vec<Cell> {
    keys.iter().map(|(key, _)| JobField::of(key).cell(job, advice)).collect()
}

fn row(job: &Judged) -> &Job {
    &job.run.job
}

fn details(job: &Judged) -> &Details {
    &job.run.record.gpuacct
}

pub(crate) fn progress(job: &Judged) -> Option<&Progress> {
    details(job).output.as_ref()?.progress.as_ref()
}

fn counted(job: &Judged, figure: Option<f64>) -> Option<f64> {
    figure.map(|figure| figure * job.share())
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> Cell {
    Cell::List(names.into_iter().cloned().collect())
}

fn together<'a>(names: impl IntoIterator<Item = &'a String>) -> Cell {
    Cell::text(joined(names.into_iter().map(String::as_str)))
}

fn time_in_cut(job: &Judged, time: Option<i64>) -> Cell {
    let in_cut = |time: i64| job.cut.map_or(time, |cut| time.max(cut.start).min(cut.end));
    Cell::of(Cell::Time, time.map(in_cut))
}

fn elapsed(job: &Judged) -> Cell {
    let secs = job.run.ran_secs().filter(|_| job.run.has_started());
    Cell::of(Cell::Seconds, secs.map(|secs| job.counted(secs)))
}

fn hours(job: &Judged, secs: Option<u64>) -> Cell {
    Cell::hours(secs.map(|secs| secs as f64 * job.share()))
}

fn hours_of(job: &Judged, part: Part) -> Cell {
    hours(job, job.time.part(part))
}

fn findings(job: &Judged, advice: &Advice) -> Cell {
    Cell::List(finding_names(&job.run, advice).into())
}

fn busiest_file_system(job: &Judged) -> Cell {
    let own = details(job).file_systems.iter().filter(|(_, used)| !used.shared);
    Cell::text(own.max_by_key(|(_, used)| used.load()).map(|(name, _)| name))
}
