//! The GPUs of one model in one partition, and their sums over time.

use gpuacct_advice::format::figure;

use crate::TOTAL;
use crate::table::{Cell, DATA_ONLY, Field};

/// Less than this much of a GPU is the rounding of shares.
const NEARLY_NONE: f64 = 0.01;

/// So many GPUs are in jobs, and so many of those are idle or waiting, have no reading, or run a job
/// that would fit a MIG instance.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub held: f64,
    pub idle: f64,
    pub unmeasured: f64,
    pub small: f64,
}

impl Load {
    pub fn add(&mut self, other: Self, times: f64) {
        self.held += other.held * times;
        self.idle += other.idle * times;
        self.unmeasured += other.unmeasured * times;
        self.small += other.small * times;
    }
}

/// Each is in GPU-seconds.
#[derive(Default)]
struct Sums {
    load: Load,
    waited: f64,
}

#[derive(Default)]
pub struct Pool {
    /// Its cluster, partition and model.
    pub names: [String; 3],
    pub gpus: Option<f64>,
    /// It has nodes whose GPUs sinfo has counted.
    pub has_listed_nodes: bool,
    pub load: Load,
    /// The GPUs that are in jobs or out of service now.
    pub taken: f64,
    pub waiting: f64,
    /// The whole wait of each job that started in the period.
    pub waits: Vec<u32>,
    time: u32,
    peak: f64,
    full_secs: f64,
    always: Sums,
    when_full: Sums,
}

impl Pool {
    pub fn named(names: [String; 3]) -> Self {
        Self { names, ..Self::default() }
    }

    /// Call this before each change.
    pub fn advance(&mut self, time: u32) {
        let secs = f64::from(time - std::mem::replace(&mut self.time, time));
        if secs == 0.0 {
            return;
        }
        let in_use = self.load.held > NEARLY_NONE;
        let is_full = in_use && self.gpus.is_some_and(|gpus| self.taken > gpus - NEARLY_NONE);
        let Load { held, idle, unmeasured, small } = self.load;
        // What is left after adding and taking away is no load.
        let [held, idle, unmeasured, small] = [held, idle, unmeasured, small]
            .map(|gpus| if in_use && gpus > 1e-6 { gpus } else { 0.0 });
        let load = Load { held, idle, unmeasured, small };
        self.peak = self.peak.max(load.held);
        self.full_secs += if is_full { secs } else { 0.0 };
        for sums in [&mut self.always].into_iter().chain(is_full.then_some(&mut self.when_full)) {
            sums.load.add(load, secs);
            sums.waited += self.waiting * secs;
        }
    }

    /// The waits must be in order.
    fn wait(&self, share: f64) -> Cell {
        let place = (self.waits.len() as f64 * share).ceil() as usize;
        Cell::of(Cell::Seconds, self.waits.get(place.saturating_sub(1)).map(|&secs| secs.into()))
    }

    fn when_full(&self, secs: Option<f64>) -> Cell {
        Cell::hours(self.gpus.and(secs))
    }

    /// Sets the wait against what tidying up or splitting would have freed.
    pub fn in_words(&self) -> Option<String> {
        let (Sums { load, waited }, [_, partition, model]) = (&self.when_full, &self.names);
        let hours = |secs: f64| figure(secs / 3600.0);
        let idle = idle(load).map_or("an unknown part of them".to_owned(), |secs| {
            format!("{} GPU-hours", hours(secs))
        });
        let small = (load.small > 0.0)
            .then(|| format!(" Jobs that would fit a MIG instance held {}.", hours(load.small)));
        let which = if partition == TOTAL {
            "GPUs".to_owned()
        } else {
            format!("of {partition}'s {model}")
        };
        (*waited > 0.0).then(|| {
            format!(
                "All {which} were taken for {} hours. In those, jobs waited for {} GPU-hours, while {idle} stood idle inside jobs.{}",
                hours(self.full_secs), hours(*waited), small.unwrap_or_default(),
            )
        })
    }
}

/// It is unknown if none of the time was measured.
fn idle(load: &Load) -> Option<f64> {
    (load.held == 0.0 || load.unmeasured < load.held * 0.9999).then_some(load.idle)
}

pub const FIELDS: &[Field<Pool>] = &[
    ("cluster", "Cluster", DATA_ONLY, |pool| Cell::text(Some(&pool.names[0]))),
    ("partition", "Partition", 0, |pool| Cell::text(Some(&pool.names[1]))),
    ("model", "Model", 0, |pool| Cell::text(Some(&pool.names[2]))),
    ("gpus", "GPUs", 1, |pool| Cell::of(Cell::Count, pool.gpus.map(|gpus| gpus as u64))),
    ("peak_gpus", "Peak\nuse", 1, |pool| Cell::Count((pool.peak - NEARLY_NONE).ceil() as u64)),
    ("allocated_gpu_hours", "GPU-h\nalloc", 5, |pool| Cell::hours(Some(pool.always.load.held))),
    ("idle_gpu_hours", "GPU-h\nidle", DATA_ONLY, |pool| Cell::hours(idle(&pool.always.load))),
    ("started_jobs", "Jobs\nstarted", DATA_ONLY, |pool| Cell::Count(pool.waits.len() as u64)),
    ("median_wait_secs", "Median\nwait", 2, |pool| pool.wait(0.5)),
    ("p90_wait_secs", "9 in 10\nwithin", 4, |pool| pool.wait(0.9)),
    ("longest_wait_secs", "Longest\nwait", DATA_ONLY, |pool| pool.wait(1.0)),
    ("waited_gpu_hours", "GPU-h\nwaited", 0, |pool| Cell::hours(Some(pool.always.waited))),
    ("full_hours", "Hours\nall taken", 0, |pool| pool.when_full(Some(pool.full_secs))),
    ("full_waited_gpu_hours", "Waited\nthen", 3, |pool| {
        pool.when_full(Some(pool.when_full.waited))
    }),
    ("full_idle_gpu_hours", "Idle\nthen", 0, |pool| pool.when_full(idle(&pool.when_full.load))),
    ("full_unmeasured_gpu_hours", "Unmeasured\nthen", 7, |pool| {
        pool.when_full(Some(pool.when_full.load.unmeasured))
    }),
    ("full_mig_gpu_hours", "Fit MIG\nthen", DATA_ONLY, |pool| {
        pool.when_full(Some(pool.when_full.load.small))
    }),
];
