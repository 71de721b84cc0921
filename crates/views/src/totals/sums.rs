//! The sums themselves. Each is unknown until some job knows its figure.

use gpuacct_record::units::combine;

use crate::charge;

/// GPU time is in GPU-seconds, and a stall in seconds of a node.
#[derive(Clone, Copy)]
pub enum Sum {
    Allocated,
    Measured,
    Held,
    Busy,
    Wasted,
    CoreSecs,
    CpuSecs,
    /// Bytes × seconds.
    MemoryAllocated,
    /// Bytes × seconds.
    MemoryPeak,
    /// The seconds that are in those two.
    MemorySecs,
    Kwh,
    Co2Grams,
    Cost,
    /// The share of the cost that the wasted time has in the allocated time.
    WastedCost,
    CloudCost,
    Working,
    Waiting,
    Idle,
    Site,
    Fault,
    Unmeasured,
    /// What cancelling idle jobs is estimated to have saved.
    Saved,
    // The rest are the jobs' own, so a shared node's counters are left out.
    FsRead,
    FsWritten,
    FsMetadata,
    DiskBytes,
    RdmaBytes,
    EthernetBytes,
    CpuStall,
    MemoryStall,
    IoStall,
    // Jobs without GPUs have the next four too. Those that are factored are times the usage factor.
    Billing,
    FactoredBilling,
    FactoredGpus,
    FactoredCores,
    Credit,
    /// The allocated time of the jobs whose cost lacks their electricity.
    LacksElectricity,
    /// The same for their hardware.
    LacksHardware,
    /// The seconds of the jobs whose cost lacks their billing hours.
    LacksBilling,
    /// The seconds of the jobs whose billing count is unknown.
    Unbilled,
    // These count jobs.
    CpuJobs,
    /// They still run, so their waste, energy and credit are to come.
    JobsToCome,
    // In a day's sums, these count the jobs that went on into the next day.
    JobsGoingOn,
    MeasuredJobsGoingOn,
    CpuJobsGoingOn,
}
use Sum::*;

const FIRST_COUNT: usize = CpuJobs as usize;

#[derive(Clone)]
pub struct Totals {
    pub name: String,
    pub jobs: u64,
    pub measured_jobs: u64,
    /// NaN stands for unknown, since an `Option` would double the size of a large ranking.
    pub(super) sums: [f64; CpuJobsGoingOn as usize + 1],
}

impl Default for Totals {
    fn default() -> Self {
        Self { name: String::new(), jobs: 0, measured_jobs: 0, sums: [f64::NAN; _] }
    }
}

impl Totals {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Gives a share of one job's sums. The share still counts as one job.
    pub fn scaled(&self, share: f64) -> Self {
        let mut part = self.clone();
        part.sums[..FIRST_COUNT].iter_mut().for_each(|sum| *sum *= share);
        part
    }

    /// Makes it the share of a day after which its job went on.
    pub fn mark_as_going_on(&mut self) {
        let counts = [
            (JobsGoingOn, self.jobs),
            (MeasuredJobsGoingOn, self.measured_jobs),
            (CpuJobsGoingOn, self.count(CpuJobs)),
        ];
        (self.jobs, self.measured_jobs) = (0, 0);
        self.sums[FIRST_COUNT..].fill(f64::NAN);
        counts.into_iter().for_each(|(sum, jobs)| self.set(sum, (jobs > 0).then_some(jobs as f64)));
    }

    /// Also counts the jobs that went on after a period, whose last day has those sums.
    pub fn count_those_going_on(&mut self, last_day: &Self) {
        self.jobs += last_day.count(JobsGoingOn);
        self.measured_jobs += last_day.count(MeasuredJobsGoingOn);
        self.set(CpuJobs, Some((self.count(CpuJobs) + last_day.count(CpuJobsGoingOn)) as f64));
    }

    pub fn count(&self, sum: Sum) -> u64 {
        self.get(sum).unwrap_or(0.0).round() as u64
    }

    /// Gives the cost less the credit.
    pub fn charge(&self) -> Option<f64> {
        Some(self.get(Cost)? - self.get(Credit).unwrap_or(0.0))
    }

    pub fn cost_leaves_out(&self) -> Vec<String> {
        charge::named(
            [LacksElectricity, LacksHardware, LacksBilling].map(|sum| self.get(sum) > Some(0.0)),
        )
    }

    pub fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.measured_jobs += other.measured_jobs;
        for (sum, more) in self.sums.iter_mut().zip(other.sums) {
            *sum = combine(known(*sum), known(more), |a, b| a + b).unwrap_or(f64::NAN);
        }
    }

    pub fn get(&self, sum: Sum) -> Option<f64> {
        known(self.sums[sum as usize])
    }

    /// No jobs have used nothing, which is not unknown.
    pub fn get_or_zero_if_no_jobs(&self, sum: Sum) -> Option<f64> {
        self.get(sum).or((self.jobs == 0 && self.get(Allocated).is_none()).then_some(0.0))
    }

    pub fn set(&mut self, sum: Sum, value: Option<f64>) {
        self.sums[sum as usize] = value.unwrap_or(f64::NAN);
    }

    pub fn pct(&self, part: Sum, whole: Sum) -> Option<u64> {
        let whole = self.get(whole).filter(|&whole| whole > 0.0)?;
        Some((self.get(part)? / whole * 100.0).round() as u64)
    }

    /// If nothing was measured, the share is a known 0 and not unknown.
    pub fn measured_pct(&self) -> Option<u64> {
        self.pct(Measured, Allocated).or((self.get(Allocated) > Some(0.0)).then_some(0))
    }
}

fn known(sum: f64) -> Option<f64> {
    (!sum.is_nan()).then_some(sum)
}
