//! Faults by node and GPU, with the jobs that they hit.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_advice::{Culprit, TimeZone, culprit, fault_meaning};
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_record::{Blame, CLOCK_SLACK_SECS, Fault, FaultKind, Harm, Ticket};

use crate::table::{Cell, DATA_ONLY, Field, Table};
use crate::{Judged, failed};

struct Entry {
    /// This has the count of all such faults, and the time of the first.
    fault: Fault,
    cluster: String,
    uuid: Option<String>,
    /// For a cause in the jobs' output, this is its class, and the fault has no node.
    class: Option<(String, Culprit)>,
    last: i64,
    jobs: Vec<String>,
    /// The GPU's ticket, if its node still holds it to have failed by this fault.
    failed_now: Option<Ticket>,
}

fn of_ticket(entry: &Entry, pick: fn(&Ticket) -> &Option<String>) -> Cell {
    Cell::text(entry.failed_now.as_ref().and_then(|ticket| pick(ticket).as_ref()))
}

const FIELDS: &[Field<Entry>] = &[
    ("cluster", "Cluster", DATA_ONLY, |entry| Cell::text(Some(&entry.cluster))),
    ("node", "Node", 0, |entry| Cell::text(Some(&entry.fault.node))),
    ("gpu", "GPU", 0, |entry| Cell::of(Cell::Count, entry.fault.gpu.map(u64::from))),
    ("uuid", "UUID", 5, |entry| Cell::text(entry.uuid.as_ref())),
    ("kind", "Fault", 0, |entry| {
        Cell::Text(entry.class.clone().map_or_else(|| entry.fault.kind.name(), |(kind, _)| kind))
    }),
    ("xid", "Xid", 0, |entry| Cell::of(Cell::Count, code(&entry.fault))),
    ("blame", "Blame", 2, |entry| {
        Cell::text(Some(
            entry.class.as_ref().map_or(entry.fault.blame_name(), |&(_, culprit)| culprit.into()),
        ))
    }),
    ("count", "Count", 1, |entry| Cell::Count(entry.fault.count)),
    ("first", "First", 4, |entry| Cell::Time(entry.fault.time)),
    ("last", "Last", 3, |entry| Cell::Time(entry.last)),
    ("job_count", "Jobs", 1, |entry| Cell::Count(entry.jobs.len() as u64)),
    ("jobs", "Jobs hit", 0, |entry| Cell::List(entry.jobs[..].into())),
    ("meaning", "Meaning", DATA_ONLY, |entry| Cell::text(fault_meaning(&entry.fault))),
    ("now", "Now", 0, |entry| Cell::text(entry.failed_now.as_ref().map(|_| "failed"))),
    ("serial", "Serial", DATA_ONLY, |entry| of_ticket(entry, |ticket| &ticket.serial)),
    ("pci", "PCI", DATA_ONLY, |entry| of_ticket(entry, |ticket| &ticket.pci)),
    ("driver", "Driver", DATA_ONLY, |entry| of_ticket(entry, |ticket| &ticket.driver)),
    ("vbios", "VBIOS", DATA_ONLY, |entry| of_ticket(entry, |ticket| &ticket.vbios)),
    ("recovery", "Recovery", DATA_ONLY, |entry| of_ticket(entry, |ticket| &ticket.recovery)),
];

/// Faults are grouped by cluster, node, GPU, kind, code and harm.
type Key = (String, String, Option<u32>, FaultKind, Option<u64>, Harm);

#[derive(Default)]
pub struct Faults {
    of_any_blame: bool,
    entries: BTreeMap<Key, Entry>,
    /// The causes in jobs' output, by cluster and class.
    causes: BTreeMap<(String, String), Entry>,
    /// Those of all jobs, whether they had a fault or not.
    clusters: BTreeSet<String>,
    dropped: u64,
    unwatched_jobs: u64,
    of_failed_now: Vec<String>,
}

impl Faults {
    pub fn new(of_any_blame: bool) -> Self {
        Self { of_any_blame, ..Self::default() }
    }

    pub fn add(&mut self, job: &Judged) {
        let (details, cluster) = (&job.run.record.gpuacct, &job.run.job.cluster);
        self.dropped = self.dropped.saturating_add(details.faults_dropped.unwrap_or_default());
        let is_ours = job.run.source == gpuacct_record::Source::Gpuacct;
        self.unwatched_jobs += u64::from(job.run.may_have_gpus() && !is_ours);
        if !self.clusters.contains(cluster) {
            self.clusters.insert(cluster.clone());
        }
        self.add_cause(job);
        for fault in details
            .faults
            .iter()
            .filter(|fault| self.of_any_blame || is_of_hardware(fault))
            .filter(|fault| is_in_cut(job, fault.time))
        {
            let entry = entry_for(&mut self.entries, cluster, fault);
            let mut gpus = details.each_gpu();
            let gpu =
                gpus.find(|(node, gpu)| node.name == fault.node && Some(gpu.index) == fault.gpu);
            entry.uuid = gpu.map(|(_, gpu)| gpu.uuid.clone()).or(entry.uuid.take());
            entry.fault.count = entry.fault.count.saturating_add(fault.count);
            entry.fault.time = entry.fault.time.min(fault.time);
            entry.last = entry.last.max(fault.time);
            if !fault.bystander && entry.jobs.last() != Some(&job.run.id()) {
                entry.jobs.push(job.run.id());
            }
        }
    }

    /// Call this after all jobs are added. The GPU's job may have no record yet, or there was none.
    pub fn add_failed_now(&mut self, cluster: &str, gpu: &FailedGpu, zone: &TimeZone) {
        let entry = entry_for(&mut self.entries, cluster, &gpu.fault);
        if entry.fault.count == 0 || entry.last < gpu.fault.time.saturating_sub(CLOCK_SLACK_SECS) {
            entry.fault.count = entry.fault.count.saturating_add(gpu.fault.count);
            entry.last = entry.last.max(gpu.fault.time);
            entry.jobs.extend(gpu.jobs.iter().cloned());
        }
        entry.uuid = gpu.uuid.clone().or(entry.uuid.take());
        entry.failed_now = Some(gpu.ticket.clone());
        self.of_failed_now.push(failed::note(gpu, zone));
    }

    fn add_cause(&mut self, job: &Judged) {
        let (details, cluster) = (&job.run.record.gpuacct, &job.run.job.cluster);
        let cause = job.run.cause().zip(job.run.job.end.or(details.end));
        let Some((cause, time)) =
            cause.filter(|&(_, time)| self.of_any_blame && is_in_cut(job, time))
        else {
            return;
        };
        let entry =
            self.causes.entry((cluster.clone(), cause.kind.clone())).or_insert_with(|| Entry {
                fault: Fault {
                    count: 0,
                    ..Fault::of_node(Blame::Application, FaultKind::Other, time, String::new())
                },
                cluster: cluster.clone(),
                uuid: None,
                class: Some((cause.kind.clone(), culprit(cause))),
                last: time,
                jobs: Vec::new(),
                failed_now: None,
            });
        (entry.fault.count, entry.fault.time, entry.last) =
            (entry.fault.count + 1, entry.fault.time.min(time), entry.last.max(time));
        entry.jobs.push(job.run.id());
    }

    /// A node is known by its cluster and its name.
    pub fn totals_by_node(&self) -> BTreeMap<(String, String), u64> {
        let mut totals = BTreeMap::<_, u64>::new();
        for Entry { fault, cluster, .. } in self.entries.values() {
            let total = totals.entry((cluster.clone(), fault.node.clone())).or_default();
            *total = total.saturating_add(fault.count);
        }
        totals
    }

    /// GPUs that have failed now come first, then other failures, and then corrected errors. Among
    /// each, those that hit the most jobs come first.
    pub fn table(&self) -> Table {
        let mut entries: Vec<_> = self.entries.values().chain(self.causes.values()).collect();
        entries.sort_by_key(|entry| {
            std::cmp::Reverse((
                entry.failed_now.is_some(),
                entry.fault.harm() <= Harm::Driver,
                entry.jobs.len(),
            ))
        });
        let mut table = Table::of(FIELDS, entries);
        table.hide_if_empty(&["now"]);
        if self.clusters.len() > 1 {
            table.set_rank(&["cluster"], 0);
        }
        table.notes.clone_from(&self.of_failed_now);
        let (dropped, unwatched) = (self.dropped, self.unwatched_jobs);
        table.notes.extend(
            (dropped > 0)
                .then(|| format!("Lesser faults that records had no room for: {dropped}.")),
        );
        table.notes.extend((unwatched > 0).then(|| {
            format!("Jobs with no gpuacct record, whose faults are unknown: {unwatched}.")
        }));
        table
    }
}

fn entry_for<'a>(
    entries: &'a mut BTreeMap<Key, Entry>,
    cluster: &str,
    fault: &Fault,
) -> &'a mut Entry {
    let key =
        (cluster.to_owned(), fault.node.clone(), fault.gpu, fault.kind, code(fault), fault.harm());
    entries.entry(key).or_insert_with(|| Entry {
        fault: Fault { count: 0, ..fault.clone() },
        cluster: cluster.to_owned(),
        uuid: None,
        class: None,
        last: fault.time,
        jobs: Vec::new(),
        failed_now: None,
    })
}

fn code(fault: &Fault) -> Option<u64> {
    fault.xid.or(fault.sxid)
}

/// An earlier release may have stored a failure as unclear.
fn is_of_hardware(fault: &Fault) -> bool {
    fault.blame == Blame::Hardware || fault.harm() <= Harm::Driver
}

/// A fault that the epilog found can bear a time after the job's end. It counts at that end, since
/// the job is in no later period.
fn is_in_cut(job: &Judged, time: i64) -> bool {
    let Some((cut, span)) = job.cut.zip(job.span()) else { return true };
    (cut.start..cut.end).contains(&time.clamp(span.start, span.end - 1))
}
