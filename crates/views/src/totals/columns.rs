//! Sums as the columns of a table.

use super::sums::Sum::{self, *};
use super::sums::Totals;
use crate::table::{Cell, DATA_ONLY, Field};

pub(crate) const GPU_FIELDS: &[Field<Totals>] = &[
    ("jobs", "Jobs", 2, |totals| Cell::Count(totals.jobs)),
    ("measured_jobs", "Jobs\nmeasured", DATA_ONLY, |totals| Cell::Count(totals.measured_jobs)),
    ("wasted_gpu_hours", "GPU-h\nwasted", 0, |totals| Cell::hours(totals.get(Wasted))),
    ("allocated_gpu_hours", "GPU-h\nalloc", 0, |totals| Cell::hours(totals.get(Allocated))),
    ("measured_gpu_hours", "GPU-h\nmeasured", DATA_ONLY, |totals| {
        Cell::hours(totals.get(Measured))
    }),
    ("opened_gpu_hours", "GPU-h\nopened", 5, |totals| Cell::hours(totals.get(Held))),
    ("busy_gpu_hours", "GPU-h\nbusy", 3, |totals| Cell::hours(totals.get(Busy))),
    ("busy_pct", "Busy", 1, |totals| Cell::of(Cell::Percent, totals.pct(Busy, Measured))),
    ("measured_pct", "Measured", 1, |totals| Cell::of(Cell::Percent, totals.measured_pct())),
];

/// These come after the released columns, which keep their places.
pub(crate) const WORK_FIELDS: &[Field<Totals>] =
    &[("waiting_gpu_hours", "GPU-h\nwaiting", 4, |totals| Cell::hours(totals.get(Waiting)))];

/// The parts of the account, but for waiting, whose column is older.
pub const PART_FIELDS: &[Field<Totals>] = &[
    ("working_gpu_hours", "GPU-h\nworking", DATA_ONLY, |totals| Cell::hours(totals.get(Working))),
    ("idle_gpu_hours", "GPU-h\nidle", DATA_ONLY, |totals| Cell::hours(totals.get(Idle))),
    ("site_gpu_hours", "GPU-h\nsite", DATA_ONLY, |totals| Cell::hours(totals.get(Site))),
    ("fault_gpu_hours", "GPU-h\nfault", DATA_ONLY, |totals| Cell::hours(totals.get(Fault))),
    ("unmeasured_gpu_hours", "GPU-h\nunmeasured", DATA_ONLY, |totals| {
        Cell::hours(totals.get(Unmeasured))
    }),
];

/// These come last in every table of sums.
pub const BILLING_FIELDS: &[Field<Totals>] = &[
    ("billing_hours", "Billing\nhours", DATA_ONLY, |totals| Cell::hours(totals.get(Billing))),
    ("factored_billing_hours", "Factored\nhours", DATA_ONLY, |totals| {
        Cell::hours(totals.get(FactoredBilling))
    }),
    ("credit", "Credit", DATA_ONLY, |totals| Cell::of(Cell::Money, totals.get(Credit))),
    ("charge", "Charge", DATA_ONLY, |totals| Cell::of(Cell::Money, totals.charge())),
    ("cost_leaves_out", "Cost\nleaves out", DATA_ONLY, |totals| {
        Cell::List(totals.cost_leaves_out().into())
    }),
    ("cpu_jobs", "CPU\njobs", DATA_ONLY, |totals| Cell::Count(totals.count(CpuJobs))),
    ("jobs_to_come", "Still\nrunning", DATA_ONLY, |totals| Cell::Count(totals.count(JobsToCome))),
];

pub(crate) const HOST_FIELDS: &[Field<Totals>] = &[
    ("allocated_core_hours", "Core-h\nalloc", 7, |totals| Cell::hours(totals.get(CoreSecs))),
    ("used_core_hours", "Core-h\nused", 7, |totals| Cell::hours(totals.get(CpuSecs))),
    ("allocated_memory_bytes", "Memory\nalloc", 8, |totals| mean_bytes(totals, MemoryAllocated)),
    ("peak_memory_bytes", "Memory\npeak", 8, |totals| mean_bytes(totals, MemoryPeak)),
];

pub(crate) const COST_FIELDS: &[Field<Totals>] = &[
    ("cost", "Cost", 3, |totals| Cell::of(Cell::Money, totals.get(Cost))),
    ("cloud_cost", "Cloud\ncost", 9, |totals| Cell::of(Cell::Money, totals.get(CloudCost))),
    ("kwh", "kWh", DATA_ONLY, |totals| Cell::of(Cell::Figure, totals.get(Kwh))),
    ("co2_grams", "CO2 g", DATA_ONLY, |totals| Cell::of(Cell::Figure, totals.get(Co2Grams))),
];

fn mean_bytes(totals: &Totals, sum: Sum) -> Cell {
    let secs = totals.get(MemorySecs).filter(|&secs| secs > 0.0);
    Cell::of(Cell::Bytes, totals.get(sum).zip(secs).map(|(sum, secs)| (sum / secs) as u64))
}
