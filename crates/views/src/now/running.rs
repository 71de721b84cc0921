//! One running job, and what its GPUs are doing.

use gpuacct_advice::Hang;
use gpuacct_record::units::percent;
use gpuacct_record::{Fault, GpuNow, OpenStall, State};

use crate::Judged;

/// A shorter pause is part of the work, as between two iterations.
const SHORTEST_STALL_MS: u64 = 5000;

#[derive(Clone)]
pub struct Running {
    /// Its record has the figures so far.
    pub job: Judged,
    /// The nodes that have reported.
    pub nodes: Vec<NodeNow>,
    pub is_snoozed: bool,
    /// A snooze that lasts for a length of idle time has no such end.
    pub snoozed_until: Option<i64>,
}

#[derive(Clone)]
pub struct NodeNow {
    pub name: String,
    pub age_ms: u64,
    pub stall: Option<OpenStall>,
    pub gpus: Vec<GpuNow>,
}

impl Running {
    /// Gives all of the job's GPUs, or `None` if some node has not reported.
    pub(super) fn all_gpus(&self) -> Option<impl Iterator<Item = &GpuNow> + Clone> {
        let details = &self.job.run.record.gpuacct;
        let gpus = self.nodes.iter().flat_map(|node| &node.gpus);
        let is_whole =
            details.reported >= details.nodes && Some(gpus.clone().count() as u64) == details.gpus;
        (is_whole && !self.nodes.is_empty()).then_some(gpus)
    }

    pub(super) fn stall(&self) -> Option<OpenStall> {
        let stalls =
            self.all_gpus().filter(|_| self.job.run.job.is(State::Running)).map(|_| &self.nodes)?;
        stalls.iter().map(|node| node.stall).reduce(|a, b| Some(a?.and(b?)))?
    }

    pub(super) fn failure(&self) -> Option<&Fault> {
        self.job.run.record.gpuacct.faults.iter().find(|fault| fault.is_hardware_failure())
    }

    /// Whether its GPUs have been busy, and may have waited unnoticed.
    pub(super) fn cannot_tell_waiting(&self) -> bool {
        self.job.time.waiting.is_none() && self.job.time.busy > Some(0)
    }

    /// Whether its idle time is its own doing.
    pub(super) fn can_waste(&self) -> bool {
        self.job.time.wasted.is_some() && self.job.run.job.is(State::Running)
    }

    pub(super) fn activity(&self, advice: &gpuacct_config::Advice) -> &'static str {
        let run = &self.job.run;
        let is_hung = || Hang::of(run, advice).is_some_and(|hang| hang.lasted_to_the_end);
        match activity(self.stall(), self.all_gpus().and_then(recent_ms)) {
            _ if !run.job.is(State::Running) => "suspended",
            _ if self.failure().is_some() => "faulty",
            "waiting" if is_hung() => "hung",
            "working" if run.record.gpuacct.waiting_went_untold() => "busy",
            other => other,
        }
    }

    pub(super) fn age_secs(&self) -> Option<u64> {
        self.nodes.iter().map(|node| node.age_ms / 1000).max()
    }
}

pub(super) fn activity(stall: Option<OpenStall>, recent_ms: Option<(u64, u64)>) -> &'static str {
    match stall {
        None => "unknown",
        Some(stall)
            if stall.stopped_ms < SHORTEST_STALL_MS && recent_ms.is_some_and(|(ms, _)| ms > 0) =>
        {
            "working"
        }
        Some(stall) if stall.is_waiting() => "waiting",
        Some(_) => "idle",
    }
}

/// Gives the seconds for which the GPUs have been idle, and for which they have only waited.
pub(super) fn idle_and_hung_secs(stall: OpenStall) -> [u64; 2] {
    let secs = |ms| if ms < SHORTEST_STALL_MS { 0 } else { ms / 1000 };
    if stall.is_waiting() { [0, secs(stall.stopped_ms)] } else { [secs(stall.idle_ms), 0] }
}

/// Adds a figure up over GPUs. It is unknown if any of them lacks it.
pub(super) fn sum<'a>(
    gpus: impl Iterator<Item = &'a GpuNow>,
    figure: fn(&GpuNow) -> Option<u64>,
) -> Option<u64> {
    gpus.map(figure).try_fold(0_u64, |sum, more| Some(sum.saturating_add(more?)))
}

pub(super) fn recent_ms<'a>(gpus: impl Iterator<Item = &'a GpuNow> + Clone) -> Option<(u64, u64)> {
    sum(gpus.clone(), |gpu| Some(gpu.recent_ms?.0)).zip(sum(gpus, |gpu| Some(gpu.recent_ms?.1)))
}

pub(super) fn working_pct(recent_ms: Option<(u64, u64)>) -> Option<u64> {
    recent_ms.and_then(|(working, measured)| percent(working, measured))
}

/// Says how many GPUs' worth of time went unused in the last ten minutes, in hundredths.
pub(super) fn wasting<'a>(gpus: impl Iterator<Item = &'a GpuNow>) -> Option<u64> {
    sum(gpus, |gpu| Some(100_u64.saturating_sub(working_pct(gpu.recent_ms)?)))
}
