//! Faults by node and GPU, with the jobs that they hit.

use std::collections::BTreeMap;

use gpuacct_record::{Blame, Fault, FaultKind};

use crate::Judged;
use crate::table::{Cell, DATA_ONLY, Field, Table};

struct Entry {
    /// With the count of all, and the time of the first.
    fault: Fault,
    cluster: String,
    uuid: Option<String>,
    last: i64,
    jobs: Vec<String>,
}

const FIELDS: &[Field<Entry>] = &[
    ("cluster", "Cluster", DATA_ONLY, |it| Cell::text(Some(&it.cluster))),
    ("node", "Node", 0, |it| Cell::Text(it.fault.node.clone())),
    ("gpu", "GPU", 0, |it| Cell::of(Cell::Count, it.fault.gpu.map(u64::from))),
    ("uuid", "UUID", 5, |it| Cell::text(it.uuid.as_ref())),
    ("kind", "Fault", 0, |it| Cell::Text(it.fault.kind.name())),
    ("xid", "Xid", 0, |it| Cell::of(Cell::Count, it.fault.xid)),
    ("blame", "Blame", 2, |it| Cell::text(Some(it.fault.blame_name()))),
    ("count", "Count", 1, |it| Cell::Count(it.fault.count)),
    ("first", "First", 4, |it| Cell::Time(it.fault.time)),
    ("last", "Last", 3, |it| Cell::Time(it.last)),
    ("job_count", "Jobs", 1, |it| Cell::Count(it.jobs.len() as u64)),
    ("jobs", "Jobs hit", 0, |it| Cell::List(it.jobs.clone())),
];

/// Cluster, node, GPU, kind and Xid.
type Key = (String, String, Option<u32>, FaultKind, Option<u64>);

#[derive(Default)]
pub struct Faults {
    of_any_blame: bool,
    entries: BTreeMap<Key, Entry>,
    dropped: u64,
    unwatched_jobs: u64,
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
        for fault in
            details.faults.iter().filter(|it| self.of_any_blame || it.blame == Blame::Hardware)
        {
            let key = (cluster.clone(), fault.node.clone(), fault.gpu, fault.kind, fault.xid);
            let entry = self.entries.entry(key).or_insert_with(|| Entry {
                fault: Fault { count: 0, ..fault.clone() },
                cluster: cluster.clone(),
                uuid: None,
                last: fault.time,
                jobs: Vec::new(),
            });
            let mut gpus = details.each_gpu();
            let gpu =
                gpus.find(|(node, gpu)| node.name == fault.node && Some(gpu.index) == fault.gpu);
            entry.uuid = gpu.map(|(_, gpu)| gpu.uuid.clone()).or(entry.uuid.take());
            entry.fault.count = entry.fault.count.saturating_add(fault.count);
            entry.fault.time = entry.fault.time.min(fault.time);
            entry.last = entry.last.max(fault.time);
            if entry.jobs.last() != Some(&job.run.id()) {
                entry.jobs.push(job.run.id());
            }
        }
    }

    /// Failures before corrected errors, and those that hit the most jobs first.
    pub fn table(&self) -> Table {
        let mut entries: Vec<_> = self.entries.values().collect();
        entries
            .sort_by_key(|it| std::cmp::Reverse((it.fault.is_hardware_failure(), it.jobs.len())));
        let mut table = Table::of(FIELDS, entries);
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
