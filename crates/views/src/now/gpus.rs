//! A row for each GPU of the cluster.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_advice::explain_fault;
use gpuacct_advice::format::count;
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_record::GpuNow;
use gpuacct_record::units::add_known;
use gpuacct_slurm::sinfo::GpuNode;
use jiff::tz::TimeZone;

use super::running::{Running, activity, idle_and_hung_secs, working_pct};
use crate::failed;
use crate::table::{Cell, DATA_ONLY, Field, Table};

#[derive(Default)]
struct Row {
    node: String,
    node_state: String,
    index: Option<u64>,
    state: &'static str,
    jobs: Vec<String>,
    users: BTreeSet<String>,
    gpu: GpuNow,
    fault: Option<String>,
    age_secs: Option<u64>,
}

const FIELDS: &[Field<Row>] = &[
    ("node", "Node", 0, |row| Cell::text(Some(&row.node))),
    ("gpu", "GPU", 0, |row| Cell::of(Cell::Count, row.index)),
    ("uuid", "UUID", DATA_ONLY, |row| Cell::text(Some(&row.gpu.uuid))),
    ("state", "State", 0, |row| Cell::text(Some(row.state))),
    ("node_state", "Node's\nstate", 7, |row| Cell::text(Some(&row.node_state))),
    ("jobs", "Job", 0, |row| Cell::List(row.jobs[..].into())),
    ("users", "User", 1, |row| Cell::List(row.users.iter().cloned().collect())),
    ("recent_working_pct", "Working\n10 min", 1, |row| {
        Cell::of(Cell::Percent, working_pct(row.gpu.recent_ms))
    }),
    ("idle_secs", "Idle\nfor", 2, |row| {
        Cell::of(Cell::Seconds, row.gpu.stall.map(|stall| idle_and_hung_secs(stall)[0]))
    }),
    ("gpu_memory_bytes", "GPU\nmemory", 5, |row| Cell::of(Cell::Bytes, row.gpu.used_bytes)),
    ("power_watts", "Watts", 6, |row| Cell::of(Cell::Count, row.gpu.power_mw.map(|mw| mw / 1000))),
    ("age_secs", "Age\n(s)", 4, |row| Cell::of(Cell::Count, row.age_secs)),
    ("fault", "Fault", 3, |row| Cell::text(row.fault.as_ref())),
];

/// For each node, the GPUs that jobs have reported, by index and UUID.
#[derive(Default)]
pub struct Gpus(BTreeMap<String, BTreeMap<(u32, String), Row>>);

impl Gpus {
    pub fn add(&mut self, now: Running) {
        let run = &now.job.run;
        for node in now.nodes {
            let rows = self.0.entry(node.name).or_default();
            for mut gpu in node.gpus {
                let row = rows.entry((gpu.index, gpu.uuid.clone())).or_default();
                row.jobs.push(run.id());
                row.users.insert(run.job.user.clone());
                let mut so_far = run.record.gpuacct.each_gpu().map(|(_, so_far)| so_far);
                row.state = match activity(gpu.stall, gpu.recent_ms) {
                    _ if row.jobs.len() > 1 => "shared",
                    "working"
                        if so_far.any(|own| own.waiting_went_untold() && own.uuid == gpu.uuid) =>
                    {
                        "busy"
                    }
                    other => other,
                };
                gpu.used_bytes = add_known(gpu.used_bytes, row.gpu.used_bytes);
                (row.index, row.age_secs, row.gpu) =
                    (Some(gpu.index.into()), Some(node.age_ms / 1000), gpu);
            }
        }
    }

    pub fn table(mut self, nodes: &[GpuNode], failed: &[FailedGpu], zone: &TimeZone) -> Table {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        failed.iter().for_each(|gpu| by_node.entry(&gpu.fault.node).or_default().push(gpu));
        let (mut rows, mut of_failed) = (Vec::new(), Vec::new());
        for node in nodes {
            let mut own: Vec<_> =
                self.0.remove(&node.name).unwrap_or_default().into_values().collect();
            own.extend(unreported(node, &own));
            for gpu in by_node.remove(&node.name).unwrap_or_default() {
                mark_as_faulty(&mut own, gpu, zone);
                of_failed.push(failed::note(gpu, zone));
            }
            own.sort_by_key(|row| (row.index.is_none(), row.index));
            let on_node =
                |row| Row { node: node.name.clone(), node_state: node.state.clone(), ..row };
            rows.extend(own.into_iter().map(on_node));
        }
        let mut counts = BTreeMap::<_, u64>::new();
        rows.iter().for_each(|row| *counts.entry(row.state).or_default() += 1);
        let counts: Vec<_> = counts.iter().map(|(state, gpus)| format!("{gpus} {state}")).collect();
        let mut table = Table::of(FIELDS, &rows);
        table.notes.extend(
            (!rows.is_empty())
                .then(|| format!("{}: {}.", count(rows.len() as u64, "GPU"), counts.join(", "))),
        );
        table.notes.append(&mut of_failed);
        table.hide_if_empty(&["fault"]);
        table
    }
}

/// Where no row is known to be that GPU's, it takes one that has no index, or else a new one.
fn mark_as_faulty(rows: &mut Vec<Row>, gpu: &FailedGpu, zone: &TimeZone) {
    let index = gpu.fault.gpu.map(u64::from);
    let mut places: Vec<_> =
        (0..rows.len()).filter(|&at| index.is_some() && rows[at].index == index).collect();
    if places.is_empty() {
        let unnamed = rows.iter().rposition(|row| row.index.is_none() && row.fault.is_none());
        places.push(unnamed.unwrap_or_else(|| {
            rows.push(Row::default());
            rows.len() - 1
        }));
    }
    for place in places {
        let row = &mut rows[place];
        (row.index, row.state, row.fault) =
            (index, "faulty", Some(explain_fault(&gpu.fault, zone)));
        if row.gpu.uuid.is_empty() {
            row.gpu.uuid = gpu.uuid.clone().unwrap_or_default();
        }
    }
}

/// A GPU that no job has reported is free only if Slurm's count says so.
fn unreported(node: &GpuNode, reported: &[Row]) -> Vec<Row> {
    let taken: BTreeSet<_> = reported.iter().filter_map(|row| row.index).collect();
    let has_instances = reported.iter().any(|row| row.gpu.uuid.starts_with("MIG-"));
    let (allocated, places) = (node.gpus_in_jobs(), &node.allocated_places | &node.shared_places);
    let unseen = allocated.saturating_sub(reported.len() as u64);
    // Slurm's places are NVML's indices on most nodes, and the reported GPUs show whether here too.
    let places_fit = !has_instances && places.len() as u64 == allocated && taken.is_subset(&places);
    let row = |(nth, index): (u64, u64)| {
        let is_allocated = if places_fit { places.contains(&index) } else { nth < unseen };
        let state = match (is_allocated, node.is_out_of_service()) {
            (true, _) => "unknown",
            (false, true) => "down",
            (false, false) => "free",
        };
        let all_alike = unseen == 0 || allocated >= node.gpus;
        Row {
            index: (!has_instances && (places_fit || all_alike)).then_some(index),
            state,
            ..Row::default()
        }
    };
    let indices = (0..).filter(|index| !taken.contains(index));
    (0..node.gpus.saturating_sub(reported.len() as u64)).zip(indices).map(row).collect()
}
