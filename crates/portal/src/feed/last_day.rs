//! The account of one cluster's GPU time in each of the last 24 hours, by partition.

use std::collections::BTreeMap;

use gpuacct_record::{Part, Period, TimeSlice};
use gpuacct_slurm::sinfo::GpuNode;
use gpuacct_views::table::{Cell, DATA_ONLY, Field, Table};
use gpuacct_views::{Judged, UNKNOWN};

const HOURS: usize = 24;
const HOUR_SECS: i64 = 3600;

#[derive(Clone, Copy, Default)]
struct Parts {
    gpu_secs: [f64; Part::ALL.len()],
    /// Some job was busy whose waiting can't be told from work.
    has_untold: bool,
}

pub struct LastDay {
    period: Period,
    by_partition: BTreeMap<String, [Parts; HOURS]>,
}

struct Row {
    partition: String,
    hour: Period,
    gpus: Option<u64>,
    parts: Parts,
}

fn hours(row: &Row, part: Part) -> Cell {
    let secs = row.parts.gpu_secs[part as usize];
    let is_unknown = part == Part::Waiting && secs == 0.0 && row.parts.has_untold;
    Cell::hours(Some(secs).filter(|_| !is_unknown))
}

const FIELDS: &[Field<Row>] = &[
    ("partition", "Partition", 0, |row| Cell::text(Some(&row.partition))),
    ("hour", "From", 0, |row| Cell::Time(row.hour.start)),
    ("length_secs", "Length", DATA_ONLY, |row| Cell::Seconds(row.hour.secs())),
    ("gpus", "GPUs", 2, |row| Cell::of(Cell::Count, row.gpus)),
    ("working_gpu_hours", "GPU-h working", 0, |row| hours(row, Part::Working)),
    ("waiting_gpu_hours", "GPU-h waiting", 2, |row| hours(row, Part::Waiting)),
    ("idle_gpu_hours", "GPU-h idle", 0, |row| hours(row, Part::Idle)),
    ("site_gpu_hours", "GPU-h site", 2, |row| hours(row, Part::Site)),
    ("fault_gpu_hours", "GPU-h fault", 2, |row| hours(row, Part::Fault)),
    ("unmeasured_gpu_hours", "GPU-h unmeasured", 2, |row| hours(row, Part::Unmeasured)),
];

/// The last of its hours is the one under way.
pub fn period_up_to(now: i64) -> Period {
    let last_hour = (now - 1).div_euclid(HOUR_SECS) * HOUR_SECS;
    Period { start: last_hour - (HOURS as i64 - 1) * HOUR_SECS, end: now }
}

impl LastDay {
    pub fn of(period: Period) -> Self {
        Self { period, by_partition: BTreeMap::new() }
    }

    fn hour(&self, nth: usize) -> Period {
        let start = self.period.start + nth as i64 * HOUR_SECS;
        Period { start, end: (start + HOUR_SECS).min(self.period.end) }
    }

    pub fn add(&mut self, job: &Judged) {
        let mut slices = job.run.time_slices();
        let Some((first, last)) =
            slices.first().zip(slices.last()).filter(|_| !job.is_earlier_size())
        else {
            return;
        };
        let gpus = job.time.allocated.map(|secs| secs as f64 / last.to.abs_diff(first.from) as f64);
        let Some(gpus) = gpus.filter(|&gpus| gpus > 0.0) else { return };
        let since_its_report = TimeSlice {
            from: last.to,
            to: self.period.end,
            shares: Part::ALL.map(|part| f64::from(part == Part::Unmeasured)),
        };
        slices.extend(job.still_runs().then_some(since_its_report));
        let hours: [_; HOURS] = std::array::from_fn(|nth| self.hour(nth));
        let sums = self
            .by_partition
            .entry(job.run.job.partition.as_deref().unwrap_or(UNKNOWN).to_owned())
            .or_default();
        for (slice, nth) in slices.iter().flat_map(|slice| (0..HOURS).map(move |nth| (slice, nth)))
        {
            let secs = hours[nth]
                .overlap(Period { start: slice.from, end: slice.to })
                .map_or(0, Period::secs);
            let is_busy = secs > 0 && slice.shares[Part::Working as usize] > 0.0;
            sums[nth].has_untold |= is_busy && job.time.waiting.is_none();
            sums[nth]
                .gpu_secs
                .iter_mut()
                .zip(slice.shares)
                .for_each(|(sum, share)| *sum += share * gpus * secs as f64);
        }
    }

    /// A partition with GPUs and no job has its rows too.
    pub fn table(mut self, nodes: &[GpuNode]) -> Table {
        let mut gpus = BTreeMap::<_, u64>::new();
        for (node, partition) in
            nodes.iter().flat_map(|node| node.partitions.iter().map(move |name| (node, name)))
        {
            *gpus.entry(partition).or_default() += node.gpus;
            self.by_partition.entry(partition.clone()).or_default();
        }
        let each = self
            .by_partition
            .iter()
            .flat_map(|(name, hours)| hours.iter().enumerate().map(move |hour| (name, hour)));
        let row = |(name, (nth, &parts)): (&String, _)| Row {
            partition: name.clone(),
            hour: self.hour(nth),
            gpus: gpus.get(name).copied(),
            parts,
        };
        Table::of(FIELDS, &each.map(row).collect::<Vec<_>>())
    }
}
