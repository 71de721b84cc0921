//! The answer in a word. Nobody is called wasteful on partial data.

use gpuacct_config::Advice;
use gpuacct_record::units::percent;
use gpuacct_record::{Details, Gpu, GpuTime, Harm, Run, Source, State, Status};
use jiff::tz::TimeZone;

use crate::ending::{bad_ending, has_failed};
use crate::{describe_fault, format};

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
        let is_whole = details.is_whole();
        // What wasn't measured could only add to the work.
        let of = time.own().map(|own| {
            if is_whole {
                own
            } else {
                own.max(time.working.unwrap_or(0) + time.unused() + time.unmeasured.unwrap_or(0))
            }
        });
        let working_pct = time.working.zip(of).and_then(|(working, all)| percent(working, all));
        // A resized job may have given its unused GPUs back.
        let one_unused =
            details.used_gpus < details.gpus && details.used_gpus.is_some() && !details.resized;
        let is_busy =
            working_pct >= Some(advice.efficient_pct) && details.reported >= details.nodes;
        let efficient = if has_failed(run) { Self::Failed } else { Self::Efficient };
        match details.status {
            _ if !run.has_record() && run.job.state.as_ref().is_some_and(is_under_way) => {
                Self::NoVerdictYet
            }
            _ if details.hardware_failure().is_some() => Self::HardwareFault,
            Status::NoGpu => Self::NoGpu,
            Status::Unknown => Self::NotMeasurable,
            Status::Used if is_busy && !one_unused => efficient,
            _ if time.wasted.is_none() || never_ran(&time) => Self::NotMeasurable,
            Status::Used if needs_gpu_memory(run, advice) => efficient,
            Status::Used if working_pct.is_none() => Self::NotMeasurable,
            Status::Used | Status::Unused => Self::Wasteful,
        }
    }

    /// Names the verdict as JSON and the command line do.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Gives the verdict as one line. `self` must be the verdict on `run`.
    pub fn sentence(self, run: &Run, zone: &TimeZone) -> String {
        let time = GpuTime::of(run);
        let of_all = |part: Option<u64>| format::share_of_gpu_time(part, time.own());
        let (did_work, doubt) = if run.record.gpuacct.waiting_went_untold() {
            ("were busy", " Waiting is unknown.")
        } else {
            ("did work", "")
        };
        match self {
            Self::NoVerdictYet => format!("No verdict yet: {}.", why_not_measurable(run)),
            Self::Efficient | Self::Failed if bad_ending(run).is_some() => {
                format!("Until then, {} {did_work}.{doubt}", of_all(time.working))
            }
            Self::Efficient | Self::Failed => {
                format!("Efficient: {} {did_work}.{doubt}", of_all(time.working))
            }
            Self::Wasteful => format!("Wasteful: {} went unused.{doubt}", of_all(time.wasted)),
            Self::HardwareFault => {
                let fault = run.record.gpuacct.hardware_failure();
                let what = fault.map(|fault| describe_fault(fault, zone));
                let is_drivers = fault.is_some_and(|fault| fault.harm() == Harm::Driver);
                let kind = if is_drivers { "driver or firmware" } else { "hardware" };
                format!("Hit by a {kind} fault: {}.", what.unwrap_or_default())
            }
            Self::NotMeasurable => format!("Not measurable: {}.", why_not_measurable(run)),
            Self::NoGpu if run.component().is_some() => {
                "No GPU: this component of the job had none.".to_owned()
            }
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
    details.complete || (advice.trust_samples && details.is_whole())
}

/// A job that has just ended may yet get its record, but it is not under way.
fn is_under_way(state: &State) -> bool {
    *state == State::Pending || state.holds_nodes()
}

fn never_ran(time: &GpuTime) -> bool {
    time.own() == Some(0) && time.site > Some(0)
}

fn why_not_measurable(run: &Run) -> String {
    let mut reasons = run.record.gpuacct.reasons.keys();
    let why = match (
        run.source,
        reasons.find(|reason| reason.makes_incomplete() && !reason.is_about_sampling()),
    ) {
        (Source::None | Source::Foreign, _) if !run.has_started() => "the job has not run",
        (Source::None | Source::Foreign, _) if run.job.holds_nodes() => {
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
        (_, Some(reason)) => return run.explain(*reason),
        _ if run.job.is(State::NodeFail) => "a node was lost",
        _ if never_ran(&GpuTime::of(run)) => "the job ended before its program could run",
        _ if run.record.gpuacct.command && run.record.gpuacct.shares_a_gpu() => {
            "other programs used its GPU too, so the time that it left unused can't be judged"
        }
        _ if run.record.gpuacct.shares_a_gpu() => {
            "its GPU was shared, so its use can't be told from the other jobs'"
        }
        _ if run.record.gpuacct.allocsecs == Some(0) => "the job was over in under a second",
        _ => "the record doesn't say what was allocated",
    };
    why.to_owned()
}
