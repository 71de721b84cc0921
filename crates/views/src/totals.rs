//! Sums over jobs. A sum is unknown until some job knows its figure.

use gpuacct_advice::format::{self, count};
use gpuacct_idle::saved_gpu_secs;
use gpuacct_record::units::{add_known, combine};

use crate::table::{Cell, DATA_ONLY, Field};
use crate::{Judged, charge};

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

const PARTS: [(Sum, &str); 6] = [
    (Working, "working"),
    (Waiting, "waiting"),
    (Idle, "idle"),
    (Site, "the site's"),
    (Fault, "a fault's"),
    (Unmeasured, "unmeasured"),
];

#[derive(Clone)]
pub struct Totals {
    pub name: String,
    pub jobs: u64,
    pub measured_jobs: u64,
    /// NaN stands for unknown, since an `Option` would double the size of a large ranking.
    sums: [f64; CpuJobsGoingOn as usize + 1],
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

    /// Gives what a whole job adds to sums of GPU jobs. One without GPUs adds only its billing.
    pub fn billed(job: &Judged) -> Self {
        if job.run.may_have_gpus() {
            return Self::of_whole(job);
        }
        let (mut totals, price) = (Self::default(), job.charge.billing_price);
        totals.set_billing(job);
        totals.set(Cost, price);
        totals.set(Credit, price.and(job.charge.credit));
        totals
    }

    fn set_billing(&mut self, Judged { run, charge, time, .. }: &Judged) {
        let factored =
            |secs: Option<f64>| secs.zip(run.job.usage_factor).map(|(secs, factor)| secs * factor);
        let secs = run.ran_secs().map(|secs| secs as f64);
        self.set(Billing, charge.billing_secs);
        self.set(Unbilled, secs.filter(|_| charge.billing_secs.is_none()));
        self.set(FactoredBilling, factored(charge.billing_secs));
        // Slurm doesn't count shards as GPUs.
        let gpu_secs = if run.job.has_shards() { Some(0) } else { time.allocated };
        self.set(FactoredGpus, factored(gpu_secs.map(|secs| secs as f64)));
        self.set(
            FactoredCores,
            factored(run.job.cpus.zip(secs).map(|(cores, secs)| cores as f64 * secs)),
        );
        // A job whose length is unknown lacks something all the same.
        let allocated = time.allocated.map(|secs| secs as f64);
        let amounts =
            [(LacksElectricity, allocated), (LacksHardware, allocated), (LacksBilling, secs)];
        for ((sum, amount), lacks) in amounts.into_iter().zip(charge.lacks) {
            self.set(sum, lacks.then(|| amount.unwrap_or(1.0)));
        }
        let is_a_job = run.has_started() && !run.job.is(gpuacct_record::State::Resizing);
        self.set(CpuJobs, (is_a_job && !run.may_have_gpus()).then_some(1.0));
    }

    pub fn of_whole(job: &Judged) -> Self {
        let (details, time, cost) = (&job.run.record.gpuacct, job.time, job.cost);
        let secs = |secs: Option<u64>| secs.map(|secs| secs as f64);
        let cpu = details.coresecs.zip(details.cpusecs);
        let limit = job.run.job.mem_bytes.or(details.hostmem_limit);
        let memory = limit.zip(details.hostmem).zip(secs(job.run.elapsed_secs()));
        let wasted_share = secs(time.wasted).zip(secs(time.allocated));
        let wasted_share = wasted_share.map(|(wasted, all)| (wasted / all.max(1.0)).min(1.0));
        let was_ended = job.run.ended_as_idle_at().is_some();
        let host = details.own_host();
        let both = |a: Option<u64>, b| secs(add_known(a, b));
        let of_ms = |ms: Option<u64>| ms.map(|ms| ms as f64 / 1000.0);
        let sums = [
            secs(time.allocated),
            secs(time.measured),
            secs(time.held),
            // Busy time with no allocation to set it against would inflate the share.
            secs(time.measured.and(time.busy)),
            secs(time.wasted),
            secs(cpu.map(|(allocated, _)| allocated)),
            secs(cpu.map(|(_, used)| used)),
            memory.map(|((limit, _), secs)| limit as f64 * secs),
            memory.map(|((_, peak), secs)| peak as f64 * secs),
            memory.map(|(_, secs)| secs),
            cost.kwh,
            cost.co2_grams,
            job.charge.cost,
            job.charge.cost.zip(wasted_share).map(|(cost, share)| cost * share),
            cost.cloud,
            secs(time.working),
            secs(time.waiting),
            secs(time.idle),
            secs(time.site),
            secs(time.fault),
            secs(time.unmeasured),
            secs(if was_ended {
                saved_gpu_secs(&job.run)
            } else {
                job.run.has_record().then_some(0)
            }),
            secs(host.fs_read_bytes),
            secs(host.fs_written_bytes),
            secs(host.fs_metadata_ops),
            both(host.disk_read_bytes, host.disk_written_bytes),
            both(host.rdma_rx_bytes, host.rdma_tx_bytes),
            both(host.ethernet_rx_bytes, host.ethernet_tx_bytes),
            of_ms(host.cpu_stall_ms),
            of_ms(host.memory_stall_ms),
            of_ms(host.io_stall_ms),
        ];
        let (jobs, measured_jobs) =
            ((!job.is_earlier_size()).into(), time.measured.is_some().into());
        let mut totals = Self { jobs, measured_jobs, ..Self::default() };
        totals.sums[..sums.len()].copy_from_slice(&sums.map(|sum| sum.unwrap_or(f64::NAN)));
        totals.set_billing(job);
        totals.set(Credit, job.charge.credit);
        totals.set(JobsToCome, (job.still_runs() && job.run.may_have_gpus()).then_some(1.0));
        totals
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

    /// Tells what the cost leaves out, and for how many jobs figures are still to come.
    pub fn reservations(&self) -> Vec<String> {
        let hours = |sum| {
            self.get(sum).filter(|&secs| secs > 0.0).map(|secs| format::figure(secs / 3600.0))
        };
        let parts = [
            hours(LacksElectricity).map(|hours| format!("the electricity of {hours} GPU-hours, whose energy is unknown")),
            hours(LacksHardware).map(|hours| format!("the hardware of {hours} GPU-hours, whose model or share is unknown or has no rate")),
            hours(LacksBilling).map(|_| "the billing hours of jobs whose billing count or usage factor is unknown".to_owned()),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        let lacking =
            (!parts.is_empty()).then(|| format!("The cost leaves out {}.", parts.join(", and ")));
        let running = Some(self.count(JobsToCome)).filter(|&jobs| jobs > 0).map(|jobs| {
            format!("Still to come: the waste, energy and credit of {}, whose hours so far are counted.", count(jobs, "running job"))
        });
        let unbilled = hours(Billing)
            .and(hours(Unbilled))
            .map(|_| "The billing hours leave out jobs whose billing count is unknown.".to_owned());
        lacking.into_iter().chain(unbilled).chain(running).collect()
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

    /// Tells the parts of the account in a sentence whose hours add up.
    pub fn in_parts(&self) -> Option<String> {
        let all = self.get(Allocated).filter(|&secs| secs > 0.0)? / 3600.0;
        let decimals = (2.0 - all.log10().floor()).clamp(0.0, 6.0) as usize;
        let units = |secs: f64| (secs / 3600.0 * 10_f64.powi(decimals as i32)).round();
        let hours = |units: f64| format!("{:.decimals$}", units / 10_f64.powi(decimals as i32));
        // The parts are rounded as a running total.
        let (mut so_far, mut parts) = (0.0, Vec::new());
        for (sum, words) in PARTS {
            let before = so_far;
            so_far += self.get(sum).unwrap_or(0.0);
            let own = units(so_far) - units(before);
            parts.extend((own > 0.0).then(|| format!("{} {words}", hours(own))));
        }
        let unused = [Waiting, Idle].map(|sum| self.get(sum).unwrap_or(0.0));
        let wasted = self.get(Wasted).map(|wasted| {
            let why = if units(unused[0] + unused[1] - wasted) > 0.0 {
                " The other waiting and idle hours were of jobs that a fault hit, or that were not measured whole."
            } else {
                ""
            };
            format!(" Of those, {} were wasted.{why}", hours(units(wasted)))
        });
        let (all, parts) = (hours(units(so_far)), parts.join(", "));
        Some(format!("The {all} GPU-hours were: {parts}.{}", wasted.unwrap_or_default()))
    }

    fn mean_bytes(&self, sum: Sum) -> Cell {
        let secs = self.get(MemorySecs).filter(|&secs| secs > 0.0);
        Cell::of(Cell::Bytes, self.get(sum).zip(secs).map(|(sum, secs)| (sum / secs) as u64))
    }
}

fn known(sum: f64) -> Option<f64> {
    (!sum.is_nan()).then_some(sum)
}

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
    ("allocated_memory_bytes", "Memory\nalloc", 8, |totals| totals.mean_bytes(MemoryAllocated)),
    ("peak_memory_bytes", "Memory\npeak", 8, |totals| totals.mean_bytes(MemoryPeak)),
];

pub(crate) const COST_FIELDS: &[Field<Totals>] = &[
    ("cost", "Cost", 3, |totals| Cell::of(Cell::Money, totals.get(Cost))),
    ("cloud_cost", "Cloud\ncost", 9, |totals| Cell::of(Cell::Money, totals.get(CloudCost))),
    ("kwh", "kWh", DATA_ONLY, |totals| Cell::of(Cell::Figure, totals.get(Kwh))),
    ("co2_grams", "CO2 g", DATA_ONLY, |totals| Cell::of(Cell::Figure, totals.get(Co2Grams))),
];
