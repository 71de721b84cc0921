//! Running jobs, added up by user, account, node and so on.

use std::collections::BTreeMap;

use gpuacct_record::GpuNow;
use gpuacct_record::units::{add_known, combine};
use jiff::tz::TimeZone;

use super::running::{Running, activity, recent_ms, sum, wasting, working_pct};
use crate::groups::{self, By};
use crate::table::{self, Cell, Field, Table};
use crate::totals::{Sum, Totals};

/// Each sum covers the jobs that know its figure.
#[derive(Default)]
struct Group {
    so_far: Totals,
    gpus: Option<u64>,
    measured_gpus: u64,
    idle_gpus: Option<u64>,
    wasting: Option<u64>,
    recent_ms: Option<(u64, u64)>,
    used_bytes: Option<u64>,
    power_mw: Option<u64>,
    age_secs: Option<u64>,
}

const FIELDS: &[Field<Group>] = &[
    ("jobs", "Jobs", 2, |group| Cell::Count(group.so_far.jobs)),
    ("gpus", "GPUs", 0, |group| Cell::of(Cell::Count, group.gpus)),
    ("measured_gpus", "GPUs\nmeasured", 2, |group| Cell::Count(group.measured_gpus)),
    ("idle_gpus", "GPUs\nidle", 1, |group| Cell::of(Cell::Count, group.idle_gpus)),
    ("wasting_gpus", "GPUs\nwasting", 0, |group| {
        Cell::of(Cell::Figure, group.wasting.map(|count| count as f64 / 100.0))
    }),
    ("recent_working_pct", "Working\n10 min", 0, |group| {
        Cell::of(Cell::Percent, working_pct(group.recent_ms))
    }),
    ("wasted_gpu_hours", "GPU-h\nwasted", 3, |group| Cell::hours(group.so_far.get(Sum::Wasted))),
    ("allocated_gpu_hours", "GPU-h\nalloc", 4, |group| {
        Cell::hours(group.so_far.get(Sum::Allocated))
    }),
    ("gpu_memory_bytes", "GPU\nmemory", 5, |group| Cell::of(Cell::Bytes, group.used_bytes)),
    ("power_watts", "Watts", 6, |group| Cell::of(Cell::Count, group.power_mw.map(|mw| mw / 1000))),
    ("age_secs", "Age\n(s)", 1, |group| Cell::of(Cell::Count, group.age_secs)),
];

pub struct Groups {
    keys: Vec<By>,
    groups: BTreeMap<Vec<String>, Group>,
}

impl Groups {
    /// A month is no key for running jobs.
    pub fn by(keys: &[By]) -> Self {
        Self { keys: keys.to_vec(), groups: BTreeMap::new() }
    }

    pub fn add(&mut self, now: &Running) {
        let node_key = groups::place(&self.keys, "node");
        let by_name: BTreeMap<_, _> = now.nodes.iter().map(|node| (&node.name, node)).collect();
        groups::share_out(
            &now.job,
            &Totals::of_whole(&now.job),
            &self.keys,
            &TimeZone::UTC,
            |names, totals| {
                let own = node_key.map(|place| by_name.get(&names[place]).map(|node| &node.gpus));
                let (count, gpus): (_, Option<Vec<_>>) = match own {
                    Some(gpus) => {
                        (gpus.map(|gpus| gpus.len() as u64), gpus.map(|gpus| gpus.iter().collect()))
                    }
                    None => (now.job.gpus(), now.all_gpus().map(Iterator::collect)),
                };
                let group = self.groups.entry(names).or_default();
                group.so_far.add(totals);
                (group.gpus, group.age_secs) =
                    (add_known(group.gpus, count), group.age_secs.max(now.age_secs()));
                gpus.into_iter().for_each(|gpus| group.add_gpus(&gpus, now.can_waste()));
            },
        );
    }

    pub fn table(self) -> Table {
        let columns = self.keys.iter().map(|key| key.column());
        let row = |(names, group): (Vec<String>, Group)| {
            names.into_iter().map(Cell::Text).chain(table::row(FIELDS, &group)).collect()
        };
        let mut table = Table {
            columns: columns.chain(Table::new(FIELDS).columns).collect(),
            rows: self.groups.into_iter().map(row).collect(),
            notes: Vec::new(),
        };
        for key in ["wasted_gpu_hours", "wasting_gpus"] {
            table.sort(key, false).expect("it is among the columns");
        }
        table
    }
}

impl Group {
    fn add_gpus(&mut self, gpus: &[&GpuNow], can_waste: bool) {
        let each = || gpus.iter().copied();
        let idle = sum(each(), |gpu| {
            gpu.stall.map(|_| u64::from(activity(gpu.stall, gpu.recent_ms) == "idle"))
        });
        self.measured_gpus += recent_ms(each()).map_or(0, |_| gpus.len() as u64);
        self.idle_gpus = add_known(self.idle_gpus, idle);
        self.wasting = add_known(self.wasting, wasting(each()).filter(|_| can_waste));
        self.recent_ms = combine(self.recent_ms, recent_ms(each()), |a, b| (a.0 + b.0, a.1 + b.1));
        self.used_bytes = add_known(self.used_bytes, sum(each(), |gpu| gpu.used_bytes));
        self.power_mw = add_known(self.power_mw, sum(each(), |gpu| gpu.power_mw));
    }
}
