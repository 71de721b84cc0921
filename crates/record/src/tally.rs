//! The merge. It is exact, and indifferent to order and grouping, so a job can merge in any tree.
//!
//! Tallies travel between nodes of different versions: add fields, but never change one's meaning.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::js1::Js1Node;
use crate::placement::Placement;
use crate::totals::Subtotals;
use crate::units::{add_known, combine, is_false, sum_known};
use crate::{
    Activity, Course, Fault, Gpu, HostDetail, Intervention, Method, Node, NodeSet, NodeUsage,
    Output, Reason, RecentUse, Script, ScriptLines, Stretch, Timeline,
};

const LEAST_BUSY_NODES_KEPT: usize = 56;
const BUSIEST_NODES_KEPT: usize = 8;
/// The detail of this many GPUs is already more than a record can hold.
const GPUS_KEPT: u64 = 64;
/// This many nodes keep the figures of what they waited for. The totals have the others'.
const WAITS_KEPT: usize = 16;
const FAULTS_KEPT: usize = 16;

/// The sums that decide a job's status and main figures. Each is absent until some node knows it.
///
/// Every version sends these. Don't add one: nodes of earlier versions would leave it out
/// unnoticed. Declare a figure in `figures.rs` instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sum {
    Gpus,
    NodesWithUnknownGpus,
    NodesWithGpus,
    AllocMs,
    MeasuredMs,
    WatchedGpus,
    UsedGpus,
    /// This is summed over used GPUs only, so that idle ones can't turn an unknown figure into 0.
    BusyMs,
    /// This is summed over used GPUs only.
    PeakBytes,
    /// The used GPUs that are in `BusyMs`, and their busy shares added up.
    BusyGpus,
    BusyPct,
    HeldMs,
    MarginMs,
    UnattributedMs,
    Joules,
    GpusWithEnergy,
    GpusWithSharedEnergy,
    CpuMs,
    CoreMs,
    HostPeakBytes,
    HostLimitBytes,
    Faults,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct GpuShare {
    pub busy_pct: u64,
    pub node: String,
    pub gpu: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub(crate) members: NodeSet,
    pub(crate) sums: BTreeMap<Sum, u64>,
    /// A version 1 node sends none, and drops those of the nodes under it.
    pub(crate) totals: Option<Subtotals>,
    pub(crate) max_busy_ms: Option<u64>,
    pub(crate) max_peak_bytes: Option<u64>,
    pub(crate) max_host_peak_bytes: Option<u64>,
    pub(crate) span_ms: Option<(i64, i64)>,
    pub(crate) activity: Option<Activity>,
    pub(crate) least_busy: Option<GpuShare>,
    pub(crate) spread: [u64; 10],
    pub(crate) methods: BTreeSet<Method>,
    pub(crate) reasons: BTreeMap<Reason, u64>,
    pub(crate) timeline: Timeline,
    pub(crate) faults: Vec<Fault>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) truncated: bool,
    /// How many nodes had no other job. Those of version 1 are not counted.
    pub(crate) nodes_alone: u64,
    /// A copy of this tally may have arrived elsewhere.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) resent: bool,
    pub(crate) placement: Placement,
    pub(crate) course: Course,
    pub(crate) host_detail: HostDetail,
}

impl Tally {
    /// `position` is the node's place in the job's node list.
    pub fn of_node(position: u32, usage: NodeUsage) -> Self {
        let NodeUsage { mut node, .. } = usage;
        let wall_ms = usage.span_ms.map(|(from, to)| to.abs_diff(from));
        let mut tally = Self {
            members: NodeSet::single(position),
            span_ms: usage.span_ms,
            activity: usage.activity,
            reasons: node.reasons.iter().map(|&reason| (reason, 1)).collect(),
            timeline: usage.timeline,
            faults: usage.faults,
            course: usage.course,
            ..Self::default()
        };
        tally.placement.vendors.extend(usage.vendor.filter(|_| node.gpus != Some(0)));
        tally.placement.sensors = usage.sensors;
        let times_wall = |count: Option<u64>| Some(count?.saturating_mul(wall_ms?));
        tally.add(Sum::Gpus, node.gpus);
        tally.add(Sum::NodesWithUnknownGpus, node.gpus.is_none().then_some(1));
        tally.add(Sum::NodesWithGpus, usage.has_gpus.map(u64::from));
        tally.add(Sum::AllocMs, times_wall(node.gpus));
        tally.add(Sum::MarginMs, Some(usage.margin_ms));
        tally.add(Sum::Faults, Some(tally.faults.len() as u64));
        for gpu in &node.per_gpu {
            tally.add_gpu(&node.name, gpu, wall_ms);
        }
        tally.add_energy(&node.per_gpu);
        tally.settle_course(&node);
        if let Some(host) = &node.host {
            tally.add(Sum::CpuMs, host.cpu_ms);
            tally.add(Sum::CoreMs, host.cpu_ms.and(times_wall(host.cores)));
            tally.add(Sum::HostPeakBytes, host.peak_bytes);
            tally.add(Sum::HostLimitBytes, host.peak_bytes.and(host.limit_bytes));
        }
        tally.max_busy_ms = tally.sum(Sum::BusyMs);
        tally.max_peak_bytes = tally.sum(Sum::PeakBytes);
        tally.max_host_peak_bytes = tally.sum(Sum::HostPeakBytes);
        let idle = |gpu: &Gpu| gpu.used == Some(false);
        let all_idle = !node.per_gpu.is_empty() && node.per_gpu.iter().all(idle);
        node.busy_ms = tally.max_busy_ms.or(all_idle.then_some(0));
        node.peak_bytes = tally.max_peak_bytes.or(all_idle.then_some(0));
        node.held_ms = node.held_ms.or(all_idle.then_some(0));
        node.watched_ms = wall_ms;
        tally.nodes.push(node);
        tally.totals = Some(Subtotals::of(&tally.nodes));
        tally.trim();
        tally
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn recent_use(&self) -> &RecentUse {
        &self.course.recent
    }

    pub fn members(&self) -> &NodeSet {
        &self.members
    }

    /// Only the collector may merge a tally that is marked so. Any two tallies then either have no
    /// node in common or one holds the other, so that [`Self::merge_all`] loses nothing.
    pub fn mark_resent(&mut self) {
        self.resent = true;
    }

    pub fn is_resent(&self) -> bool {
        self.resent
    }

    /// What the job's script says of its size, if the batch host has read it.
    pub fn script_sizes(&self) -> Option<&Script> {
        self.placement.script_sizes.as_ref()
    }

    /// Gives the times of the first prolog and the last epilog, in epoch milliseconds.
    pub fn span_ms(&self) -> Option<(i64, i64)> {
        self.span_ms
    }

    /// Merges tallies that may repeat each other, as a resent message does. No node counts twice:
    /// of two that overlap, the larger is taken.
    pub fn merge_all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts: Vec<_> = parts.into_iter().collect();
        let watched = |part: &Self| part.span_ms.is_some();
        parts.sort_by_key(|part| std::cmp::Reverse((part.members.count(), watched(part))));
        let mut total = Self::default();
        for part in parts {
            if !total.members.overlaps(&part.members) {
                total.merge(part);
            }
        }
        total.trim();
        total
    }

    fn merge(&mut self, mut other: Self) {
        let mut totals = self.take_totals();
        totals.merge(other.take_totals());
        self.totals = Some(totals);
        // An earlier version's part has a sum and no largest, which then stays unknown.
        let is_untold = |tally: &Self| {
            tally.sum(Sum::HostPeakBytes).is_some() && tally.max_host_peak_bytes.is_none()
        };
        let largest = self.max_host_peak_bytes.max(other.max_host_peak_bytes);
        self.max_host_peak_bytes = largest.filter(|_| !is_untold(self) && !is_untold(&other));
        if self.members.count() == 0 {
            self.course = other.course;
        } else if other.members.count() > 0 {
            self.course.merge(other.course);
        }
        self.members = self.members.union(&other.members);
        for (sum, value) in other.sums {
            self.add(sum, Some(value));
        }
        self.max_busy_ms = self.max_busy_ms.max(other.max_busy_ms);
        self.max_peak_bytes = self.max_peak_bytes.max(other.max_peak_bytes);
        self.span_ms = combine(self.span_ms, other.span_ms, |a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.activity = combine(self.activity, other.activity, |a, b| Activity {
            first_ms: a.first_ms.min(b.first_ms),
            last_ms: a.last_ms.max(b.last_ms),
            longest_gap_ms: a.longest_gap_ms.max(b.longest_gap_ms),
        });
        self.least_busy = combine(self.least_busy.take(), other.least_busy, Ord::min);
        for (kept, count) in self.spread.iter_mut().zip(other.spread) {
            *kept = kept.saturating_add(count);
        }
        self.methods.extend(other.methods);
        for (reason, nodes) in other.reasons {
            let kept = self.reasons.entry(reason).or_default();
            *kept = kept.saturating_add(nodes);
        }
        self.timeline.merge(&other.timeline);
        self.faults.extend(other.faults);
        self.nodes.extend(other.nodes);
        self.truncated |= other.truncated;
        self.nodes_alone = self.nodes_alone.saturating_add(other.nodes_alone);
        self.placement.merge(other.placement);
        self.host_detail.merge(other.host_detail);
    }

    /// Where a part has no totals, the nodes that it has kept give as much of them as is left.
    fn take_totals(&mut self) -> Subtotals {
        self.totals.take().unwrap_or_else(|| Subtotals::of(&self.nodes))
    }

    pub(crate) fn sum(&self, sum: Sum) -> Option<u64> {
        self.sums.get(&sum).copied()
    }

    fn add(&mut self, sum: Sum, value: Option<u64>) {
        if let Some(total) = add_known(self.sum(sum), value) {
            self.sums.insert(sum, total);
        }
    }

    fn add_gpu(&mut self, node: &str, gpu: &Gpu, wall_ms: Option<u64>) {
        let wall_ms = wall_ms.map(|ms| gpu.measured_ms.unwrap_or(ms).min(ms));
        let busy_pct = gpu.busy_pct(wall_ms);
        self.methods.extend(gpu.method);
        let clique =
            gpu.fabric.as_ref().and_then(|fabric| Some((fabric.cluster.clone()?, fabric.clique?)));
        self.placement.cliques.extend(clique);
        self.add(Sum::WatchedGpus, gpu.used.map(|_| 1));
        self.add(Sum::UsedGpus, gpu.used.map(u64::from));
        self.add(Sum::HeldMs, gpu.held_ms);
        self.add(Sum::UnattributedMs, gpu.unattributed_ms);
        self.add(Sum::MeasuredMs, gpu.busy_ms.and(wall_ms));
        if let Some(pct) = busy_pct {
            self.spread[(pct as usize / 10).min(9)] += 1;
        }
        if gpu.used != Some(true) {
            return;
        }
        self.add(Sum::BusyMs, gpu.busy_ms);
        self.add(Sum::PeakBytes, gpu.peak_bytes.filter(|&bytes| bytes > 0));
        self.add(Sum::BusyGpus, busy_pct.map(|_| 1));
        self.add(Sum::BusyPct, busy_pct);
        let share =
            busy_pct.map(|busy_pct| GpuShare { busy_pct, node: node.to_owned(), gpu: gpu.index });
        self.least_busy = combine(self.least_busy.take(), share, Ord::min);
    }

    fn settle_course(&mut self, node: &Node) {
        let course = &mut self.course;
        course.slowest = node.per_gpu.iter().filter_map(|gpu| gpu.as_slowest(&node.name)).min();
        let failed = |gpu| {
            self.faults.iter().any(|fault| fault.is_hardware_failure() && fault.gpu == Some(gpu))
        };
        course.tickets.retain(|ticket| failed(ticket.gpu));
        course.recent.compact();
        if node.gpus == Some(0) {
            course.stalls = Some(vec![Stretch::endless()]);
        }
    }

    fn add_energy(&mut self, gpus: &[Gpu]) {
        let metered = || gpus.iter().filter(|gpu| gpu.joules.is_some());
        // MIG instances of one GPU all report that GPU's energy.
        let boards: BTreeMap<_, _> = metered().map(|gpu| (gpu.index, gpu.joules)).collect();
        let shared = metered().filter(|gpu| gpu.shared || gpu.is_mig());
        self.add(Sum::Joules, sum_known(boards.into_values()));
        self.add(Sum::GpusWithEnergy, Some(metered().count() as u64));
        self.add(Sum::GpusWithSharedEnergy, Some(shared.count() as u64));
    }

    /// Keeps only the least busy and the busiest nodes. The order is total, so whatever a part
    /// drops here would also be dropped from the whole.
    fn trim(&mut self) {
        self.faults.sort();
        self.faults.truncate(FAULTS_KEPT);
        self.nodes.sort_by(|a, b| (a.busy_ms, &a.name).cmp(&(b.busy_ms, &b.name)));
        if self.nodes.len() > LEAST_BUSY_NODES_KEPT + BUSIEST_NODES_KEPT {
            let busiest = self.nodes.len() - BUSIEST_NODES_KEPT;
            self.nodes.drain(LEAST_BUSY_NODES_KEPT..busiest);
            self.truncated = true;
        }
        let mut gpus_so_far = 0_u64;
        for (rank, node) in self.nodes.iter_mut().enumerate() {
            gpus_so_far = gpus_so_far.saturating_add(node.gpus.unwrap_or_default());
            let past_limit = gpus_so_far > GPUS_KEPT || rank >= LEAST_BUSY_NODES_KEPT;
            if past_limit || rank >= WAITS_KEPT {
                node.host.iter_mut().for_each(|host| self.truncated |= host.drop_waits());
            }
            if past_limit && !node.per_gpu.is_empty() {
                node.per_gpu = Vec::new();
                self.truncated = true;
            }
        }
    }
}

/// The `add_` methods are for one node's tally, before any merge.
impl Tally {
    /// Notes how many GPUs the node has, and its topology block.
    pub fn add_position(&mut self, node_gpus: Option<u64>, block: Option<String>) {
        self.placement.node_gpus = node_gpus;
        self.placement.blocks.extend(block);
    }

    /// Notes that no other job was on the node.
    pub fn add_alone(&mut self) {
        self.nodes_alone = 1;
    }

    pub fn add_host_detail(&mut self, detail: HostDetail) {
        let file_systems = detail.busiest_file_systems();
        self.host_detail.merge(HostDetail { file_systems, ..detail });
    }

    pub fn add_script(&mut self, lines: ScriptLines) {
        self.placement.script = lines;
    }

    pub fn add_script_sizes(&mut self, sizes: Option<Script>) {
        self.placement.script_sizes = sizes;
    }

    pub fn add_output(&mut self, output: Option<Output>) {
        self.placement.output = output;
    }

    pub fn add_intervention(&mut self, idle: Option<Intervention>) {
        self.placement.idle = idle;
    }

    pub fn add_js1(&mut self) {
        let Some((from_ms, to_ms)) = self.span_ms else { return };
        for node in &self.nodes {
            let figures = Js1Node::new(node, to_ms.abs_diff(from_ms));
            self.placement.js1.insert(node.name.clone(), figures);
        }
    }
}
