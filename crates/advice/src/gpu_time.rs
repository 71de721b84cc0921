//! Where a job's GPU time went. Every view takes it from here, so that they all agree.

use gpuacct_record::units::percent;
use gpuacct_record::{Details, Fault, Run, Status};

/// Each allocated GPU-second belongs to exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    Working,
    Waiting,
    Idle,
    Site,
    Fault,
    Unmeasured,
}

impl Part {
    pub const ALL: [Self; 6] =
        [Self::Working, Self::Waiting, Self::Idle, Self::Site, Self::Fault, Self::Unmeasured];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A job's GPU time, in GPU-seconds. Time that wasn't measured is never counted as wasted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GpuTime {
    pub allocated: Option<u64>,
    pub measured: Option<u64>,
    /// The time in which a process had the GPU open.
    pub held: Option<u64>,
    pub busy: Option<u64>,
    /// The part of the busy time in which kernels only waited. It is unknown in older records, under
    /// MIG and on a shared GPU.
    pub waiting: Option<u64>,
    /// This is the one rule for waste. It is unknown for a job that a fault hit or that was not
    /// measured whole, and on a shared GPU, whose idle time other jobs may have used.
    pub wasted: Option<u64>,
}

impl GpuTime {
    pub fn of(run: &Run) -> Self {
        let (record, details) = (&run.record, &run.record.gpuacct);
        // The record knows nothing of the nodes that didn't report.
        let by_slurm = run.booking.gpus.filter(|&gpus| gpus > details.gpus.unwrap_or_default());
        let by_slurm = by_slurm.filter(|_| details.reported < details.nodes);
        let by_slurm = by_slurm.zip(run.elapsed_secs()).map(|(n, secs)| n.saturating_mul(secs));
        let measured = record.gpusecs.and(details.measuredsecs.or(details.allocsecs));
        let busy = record.gpusecs.map(|secs| secs.min(measured.unwrap_or(secs)));
        // Kernels go on spinning in a suspension, so the busy time that is cut off was waiting.
        let working = record
            .gpusecs
            .map(|secs| secs.saturating_sub(details.waitingsecs.unwrap_or(0)))
            .min(busy);
        let waiting =
            details.waitingsecs.and(busy).zip(working).map(|(busy, working)| busy - working);
        let maybe_busy =
            working.map(|secs| secs.saturating_add(details.unattributedsecs.unwrap_or(0)));
        let wasted = measured.zip(maybe_busy).map(|(all, busy)| all.saturating_sub(busy));
        let is_users = is_whole_if_samples_count(details)
            && hardware_failure(details).is_none()
            && (details.status == Status::Unused || !shares_a_gpu(run));
        Self {
            allocated: details.allocsecs.max(by_slurm),
            measured,
            held: details.heldsecs,
            busy,
            waiting,
            wasted: wasted.filter(|_| is_users),
        }
    }

    /// Gives `None` for a part that can't be told. The known parts add up to `allocated`.
    pub fn part(&self, part: Part) -> Option<u64> {
        let measured = self.measured.unwrap_or(0);
        match part {
            Part::Working => self.working(),
            Part::Waiting => self.waiting,
            Part::Idle => Some(measured.saturating_sub(self.busy?)),
            Part::Site | Part::Fault => None,
            Part::Unmeasured => Some(self.allocated?.saturating_sub(measured)),
        }
    }

    /// Gives the busy time that is not known to have been waiting.
    pub fn working(&self) -> Option<u64> {
        Some(self.busy?.saturating_sub(self.waiting.unwrap_or(0)))
    }

    pub fn working_pct(&self) -> Option<u64> {
        percent(self.working()?, self.measured?)
    }

    /// Gives the busy share of the measured time.
    pub fn busy_pct(&self) -> Option<u64> {
        percent(self.busy?, self.measured?)
    }
}

pub fn shares_a_gpu(run: &Run) -> bool {
    run.record.gpuacct.each_gpu().any(|(_, gpu)| gpu.shared)
}

pub fn hardware_failure(details: &Details) -> Option<&Fault> {
    details.faults.iter().filter(|fault| fault.is_hardware_failure()).min_by_key(|fault| fault.time)
}

/// Samples can miss a short process, but they don't leave out a part of the job.
pub fn is_whole_if_samples_count(details: &Details) -> bool {
    let mut gaps = details.reasons.keys().filter(|reason| reason.makes_incomplete()).peekable();
    details.complete || (gaps.peek().is_some() && gaps.all(|reason| reason.is_about_sampling()))
}
