//! The answer in a word. Nobody is called wasteful on partial data.

use gpuacct_config::Advice;
use gpuacct_record::units::percent;
use gpuacct_record::{Details, Gpu, Harm, Run, Source, Status};
use jiff::tz::TimeZone;

use crate::ending::bad_ending;
use crate::gpu_time::{hardware_failure, is_whole_if_samples_count, shares_a_gpu};
use crate::{GpuTime, describe_fault, format};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Efficient,
    Wasteful,
    HardwareFault,
    NotMeasurable,
    NoGpu,
    /// The job failed, and had not wasted its GPUs until then.
    Failed,
    /// The job is waiting or running, and has no record yet.
    NoVerdictYet,
}

impl Verdict {
    pub const ALL: [Self; 7] = [
        Self::Efficient,
        Self::Wasteful,
        Self::HardwareFault,
        Self::NotMeasurable,
        Self::NoGpu,
        Self::Failed,
        Self::NoVerdictYet,
    ];

    pub fn of(run: &Run, advice: &Advice) -> Self {
        let (details, time) = (&run.record.gpuacct, GpuTime::of(run));
        let is_whole = is_whole_if_samples_count(details);
        // What wasn't measured could only add to the busy time.
        let of = if is_whole { time.measured } else { time.allocated };
        let busy_pct = time.working().zip(of).and_then(|(busy, all)| percent(busy, all));
        // A resized job may have given its unused GPUs back.
        let one_unused =
            details.used_gpus < details.gpus && details.used_gpus.is_some() && !details.resized;
        let is_busy = busy_pct >= Some(advice.efficient_pct) && details.reported >= details.nodes;
        match details.status {
            _ if hardware_failure(details).is_some() => Self::HardwareFault,
            Status::NoGpu => Self::NoGpu,
            Status::Unknown => Self::NotMeasurable,
            Status::Used if is_busy && !one_unused => Self::Efficient,
            Status::Used if is_whole && needs_gpu_memory(run, advice) => Self::Efficient,
            _ if !is_whole => Self::NotMeasurable,
            Status::Unused => Self::Wasteful,
            Status::Used if time.wasted.and(busy_pct).is_some() => Self::Wasteful,
            Status::Used => Self::NotMeasurable,
        }
    }

    /// Names the verdict as JSON and the command line do.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Gives the verdict as one line. `self` must be the verdict on `run`.
    pub fn sentence(self, run: &Run, zone: &TimeZone) -> String {
        let time = GpuTime::of(run);
        let of_all = |part: Option<u64>| format::share_of_gpu_time(part, time.measured);
        match self {
            Self::NoVerdictYet => format!("No verdict yet: {}.", why_not_measurable(run)),
            Self::Efficient | Self::Failed if bad_ending(run).is_some() => {
                format!("Until then, {} did work.", of_all(time.working()))
            }
            Self::Efficient | Self::Failed => {
                format!("Efficient: {} did work.", of_all(time.working()))
            }
            Self::Wasteful => format!("Wasteful: {} went unused.", of_all(time.wasted)),
            Self::HardwareFault => {
                let fault = hardware_failure(&run.record.gpuacct);
                let what = fault.map(|fault| describe_fault(fault, zone));
                let is_drivers = fault.is_some_and(|fault| fault.harm() == Harm::Driver);
                let kind = if is_drivers { "driver or firmware" } else { "hardware" };
                format!("Hit by a {kind} fault: {}.", what.unwrap_or_default())
            }
            Self::NotMeasurable => format!("Not measurable: {}.", why_not_measurable(run)),
            Self::NoGpu => "No GPU: there is no GPU time to judge.".to_owned(),
        }
    }
}

/// Whether the site spares the job, because it used all its GPUs and needed their memory.
pub fn needs_gpu_memory(run: &Run, advice: &Advice) -> bool {
    let details = &run.record.gpuacct;
    let is_full = |gpu: &Gpu| {
        let pct = gpu.peak_bytes.zip(gpu.total_bytes).and_then(|(peak, all)| percent(peak, all));
        pct >= Some(advice.spare_memory_pct)
    };
    advice.spare_memory_pct > 0
        && details.used_gpus >= details.gpus
        && details.each_gpu().next().is_some()
        && details.each_gpu().all(|(_, gpu)| is_full(gpu))
}

/// Whether the figures are good enough to tell a user what to change.
pub fn is_ground_for_advice(details: &Details, advice: &Advice) -> bool {
    details.complete || (advice.trust_samples && is_whole_if_samples_count(details))
}

fn why_not_measurable(run: &Run) -> &'static str {
    let mut reasons = run.record.gpuacct.reasons.keys();
    match (
        run.source,
        reasons.find(|reason| reason.makes_incomplete() && !reason.is_about_sampling()),
    ) {
        (Source::None, _) if !run.has_started() => "the job has not run",
        (Source::None, _) if run.is_in_state("RUNNING") || run.is_in_state("SUSPENDED") => {
            "the job is still running, and its record comes at its end"
        }
        (Source::None, _) => "the job has no record",
        (Source::Foreign, _) => "the job's AdminComment holds no GPU figures",
        (Source::Unreadable, _) if run.record.gpuacct.is_of_later_format() => {
            "a later gpuacct wrote the job's record; upgrade to read it"
        }
        (Source::Unreadable, _) => {
            "the job's record is damaged, is too large or has impossible figures"
        }
        (_, Some(reason)) => reason.explanation(),
        _ if shares_a_gpu(run) => "its GPU was shared, so the idle time is not the job's own",
        _ if run.record.gpuacct.allocsecs == Some(0) => "the job was over in under a second",
        _ => "the record doesn't say what was allocated",
    }
}
