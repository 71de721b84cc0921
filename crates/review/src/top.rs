//! Who or what wasted the most GPU-hours.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_config::Advice;
use gpuacct_record::hostlist::MAX_HOSTS;
use gpuacct_record::{Details, Node};

use crate::Judged;
use crate::judged::{NONE, UNKNOWN};
use crate::table::{Cell, Column, Field, Table};
use crate::totals::{COST_FIELDS, GPU_FIELDS, HOST_FIELDS, Sum, Totals};
use crate::unreadable::Unreadable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum By {
    User,
    Account,
    Partition,
    Node,
    Model,
    Program,
    Label,
}

pub const GROUPINGS: [(&str, &str, By); 7] = [
    ("user", "User", By::User),
    ("account", "Account", By::Account),
    ("partition", "Partition", By::Partition),
    ("node", "Node", By::Node),
    ("model", "Model", By::Model),
    ("program", "Program", By::Program),
    ("label", "Label", By::Label),
];

pub struct Top {
    by: By,
    /// Each group has its totals, and the accounts that a user's jobs were charged to.
    groups: BTreeMap<String, (Totals, BTreeSet<String>)>,
    all: Totals,
    unreadable: Unreadable,
}

impl Top {
    pub fn new(by: By) -> Self {
        Self {
            by,
            groups: BTreeMap::new(),
            all: Totals::default(),
            unreadable: Unreadable::default(),
        }
    }

    /// A short host list can name very many nodes. Once there are more than one list may have, no
    /// further job is added, and the table must not be shown.
    pub fn has_too_many_nodes(&self) -> bool {
        self.by == By::Node && self.groups.len() > MAX_HOSTS
    }

    pub fn add(&mut self, job: &Judged) {
        if !job.run.may_have_gpus() || self.has_too_many_nodes() {
            return;
        }
        self.unreadable.add(&job.run);
        let (totals, facts) = (Totals::of(job), &job.run.job);
        self.all.add(&totals);
        let account = facts.account.as_ref().filter(|_| self.by == By::User);
        let mut add = |name: Option<&str>, totals: &Totals| {
            let name = name.filter(|name| !name.is_empty()).unwrap_or(UNKNOWN);
            let new = || (Totals::named(name), BTreeSet::new());
            let (sum, accounts) = self.groups.entry(name.to_owned()).or_insert_with(new);
            sum.add(totals);
            accounts.extend(account.filter(|account| !accounts.contains(*account)).cloned());
        };
        match self.by {
            By::User => add(Some(&facts.user), &totals),
            By::Account => add(facts.account.as_deref(), &totals),
            By::Partition => add(facts.partition.as_deref(), &totals),
            By::Model => add(job.model().as_deref(), &totals),
            By::Program => add(job.program().as_deref(), &totals),
            By::Label if job.run.record.gpuacct.labels.is_empty() => add(Some(NONE), &totals),
            By::Label => job.labels().for_each(|label| add(Some(&label), &totals)),
            By::Node => share_among_nodes(job, &totals, add),
        }
    }

    pub fn table(&self, advice: &Advice) -> Table {
        let &(key, heading, _) =
            GROUPINGS.iter().find(|&&(.., by)| by == self.by).expect("all are listed");
        let name: Field<Totals> = (key, heading, 0, |totals| Cell::Text(totals.name.clone()));
        let fields = [&[name], GPU_FIELDS, HOST_FIELDS, COST_FIELDS].concat();
        let mut table = Table::of(&fields, self.groups.values().map(|(totals, _)| totals));
        for (row, (totals, accounts)) in table.rows.iter_mut().zip(self.groups.values()) {
            row.push(Cell::List(wasting(totals, advice)));
            if self.by == By::User {
                row.insert(1, Cell::List(accounts.iter().cloned().collect()));
            }
        }
        table.columns.push(Column { key: "wasting", heading: "Wasting", rank: 4 });
        if self.by == By::User {
            table.columns.insert(1, Column { key: "accounts", heading: "Account", rank: 6 });
        }
        table.hide_if_empty(&["accounts", "cost", "cloud_cost"]);
        table.sort("wasted_gpu_hours", false).expect("it is among the columns");
        let unmeasured = self.all.jobs - self.all.measured_jobs;
        table.notes.extend((unmeasured > 0).then(|| {
            format!("Not measured: {unmeasured} of {} jobs. Their time counts as allocated, never as wasted.", self.all.jobs)
        }));
        table.notes.extend(self.unreadable.note());
        table
    }
}

fn wasting(totals: &Totals, advice: &Advice) -> Vec<String> {
    let used_pct = totals.pct(Sum::Wasted, Sum::Measured).map(|pct| 100_u64.saturating_sub(pct));
    let shares = [
        ("GPUs", used_pct, advice.efficient_pct),
        ("cores", totals.pct(Sum::CpuSecs, Sum::CoreSecs), advice.idle_cpu_pct),
        ("memory", totals.pct(Sum::MemoryPeak, Sum::MemoryAllocated), advice.low_memory_pct),
    ];
    let low = shares.into_iter().filter(|(_, pct, limit)| pct.is_some_and(|pct| pct < *limit));
    low.map(|(thing, ..)| thing.to_owned()).collect()
}

/// A node that the record names gets its own GPU time, and the others share the rest evenly. The
/// nodes' shares always add up to the job's figures.
fn share_among_nodes(job: &Judged, totals: &Totals, mut add: impl FnMut(Option<&str>, &Totals)) {
    const GPU_SUMS: [Sum; 5] = [Sum::Allocated, Sum::Measured, Sum::Held, Sum::Busy, Sum::Wasted];
    let (mut others, details) = (job.nodes(), &job.run.record.gpuacct);
    if others.is_empty() {
        return add(None, totals);
    }
    let even = totals.scaled(1.0 / others.len() as f64);
    let named: Vec<_> = details.per_node.iter().filter(|node| others.remove(&node.name)).collect();
    let times: Vec<_> = named.iter().map(|node| gpu_time(node, details)).collect();
    let (mut own, mut share) = (vec![even.clone(); named.len()], even);
    for (nth, sum) in GPU_SUMS.into_iter().enumerate() {
        // A node that didn't report has only its allocation.
        let others_reported = details.reported > named.len() as u64;
        let has_rest = !others.is_empty() && (nth == 0 || others_reported);
        let (all, of_named) =
            (totals.get(sum), times.iter().filter_map(|time| time[nth]).sum::<f64>());
        let for_named = all.map(|all| if has_rest { all.min(of_named) } else { all });
        let scale = for_named.map(|secs| if of_named > 0.0 { secs / of_named } else { 0.0 });
        for (own, time) in own.iter_mut().zip(&times) {
            own.set(sum, time[nth].zip(scale).map(|(secs, scale)| secs * scale));
        }
        let rest = all.zip(for_named).filter(|_| has_rest).map(|(all, named)| all - named);
        share.set(sum, rest.map(|rest| rest / others.len() as f64));
    }
    named.iter().zip(&own).for_each(|(node, own)| add(Some(&node.name), own));
    others.iter().for_each(|name| add(Some(name), &share));
}

/// Gives the node's allocated, measured, held, busy and wasted time.
fn gpu_time(node: &Node, details: &Details) -> [Option<f64>; 5] {
    let secs = |ms: u64| ms as f64 / 1000.0;
    let mean = details.allocsecs.zip(details.gpus.filter(|&gpus| gpus > 0));
    let mean = mean.map(|(secs, gpus)| secs as f64 / gpus as f64);
    let whole_job = details.start.zip(details.end).map(|(start, end)| end.abs_diff(start) as f64);
    let secs_each = if details.resized { node.watched_ms.map(secs).or(whole_job) } else { mean };
    let allocated = node.gpus.zip(secs_each).map(|(gpus, secs)| gpus as f64 * secs);
    let known = node.per_gpu.iter().filter(|gpu| gpu.busy_ms.is_some());
    let measured = if node.per_gpu.is_empty() {
        node.busy_ms.and(allocated)
    } else {
        known.filter_map(|gpu| gpu.measured_ms.map(secs).or(secs_each)).reduce(|a, b| a + b)
    };
    let held = node.per_gpu.iter().filter_map(|gpu| gpu.held_ms.map(secs)).reduce(|a, b| a + b);
    let held = held.or(node.held_ms.zip(node.gpus).map(|(ms, gpus)| secs(ms) * gpus as f64));
    let busy = node.busy_ms.map(secs);
    [allocated, measured, held, busy, measured.zip(busy).map(|(all, busy)| (all - busy).max(0.0))]
}
