//! What one job adds to the sums.

use gpuacct_idle::saved_gpu_secs;
use gpuacct_record::units::add_known;

use super::sums::Sum::*;
use super::sums::Totals;
use crate::Judged;

impl Totals {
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
}
