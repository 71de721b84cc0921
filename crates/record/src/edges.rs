//! Fits the nodes' times to Slurm's: what came before the first prolog, and what after the job's end.

use serde::{Deserialize, Serialize};

use crate::units::is_false;
use crate::{Job, Reason, RecentUse, Record, State};

/// Slurm counts whole seconds, so a shorter time at either end of a job can't be told.
pub(crate) const LEAST_SITE_SECS: u64 = 2;
/// Processes that obey their signal are gone within this time.
pub(crate) const LEAST_OVERRUN_SECS: i64 = 3;

/// What the nodes know of a job's start and end, beyond its record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edges {
    /// Nothing of the job could run before its first prolog. That is not so for an allocation
    /// whose prologs wait for its first step.
    #[serde(skip_serializing_if = "is_false")]
    pub starts_with_prolog: bool,
    #[serde(skip_serializing_if = "RecentUse::is_empty")]
    pub recent: RecentUse,
}

impl Edges {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Record {
    /// Call this once, before [`Self::settle`].
    pub fn fit_to(&mut self, job: &Job, edges: &Edges) {
        let details = &mut self.gpuacct;
        let (Some(first), Some(last), Some(start), Some(end)) =
            (details.start, details.end, job.start, job.end)
        else {
            return;
        };
        if details.reasons.contains_key(&Reason::ClockStep) {
            return;
        }
        // Slurm's times are set on the nodes' clocks, as far as those can be seen to differ.
        let is_same_span = last.abs_diff(first).abs_diff(end.abs_diff(start)) <= LEAST_SITE_SECS;
        let lead = first.saturating_sub(start);
        let mut ended = end.saturating_add(if is_same_span { lead } else { lead.min(0) });
        if job.is(State::Completed) || job.is(State::Failed) {
            let tail_secs = details.shape.as_ref().map_or(u64::MAX, |shape| shape.idle_tail_secs);
            ended = ended.max(details.finished.unwrap_or(last.saturating_sub_unsigned(tail_secs)));
        }
        let began = ended.saturating_sub_unsigned(end.abs_diff(start));
        let secs = |from: i64, to: i64| {
            Some(to.saturating_sub(from).max(0) as u64)
                .filter(|&secs| secs >= LEAST_SITE_SECS)
                .unwrap_or(0)
        };

        let unwatched = if edges.starts_with_prolog { secs(began, first) } else { 0 };
        details.site_secs = details.site_secs.map(|_| {
            let before = unwatched + details.ready.map_or(0, |ready| secs(first, ready.min(ended)));
            before + details.finished.map_or(0, |finished| secs(finished, ended))
        });
        // The job can't have used its GPUs before its prolog, so that time is as good as watched.
        let gpu_secs = unwatched.saturating_mul(details.gpus.unwrap_or(0));
        for secs in [&mut details.allocsecs, &mut details.measuredsecs].into_iter().flatten() {
            *secs = secs.saturating_add(gpu_secs);
        }
        if last.saturating_sub(ended) >= LEAST_OVERRUN_SECS {
            let overrun = edges.recent.since(ended);
            details.finished = Some(details.finished.map_or(ended, |finished| finished.min(ended)));
            details.measuredsecs =
                details.measuredsecs.map(|secs| secs.saturating_sub(overrun.measured));
            details.overrun = Some(overrun).filter(|overrun| overrun.held > 0 || overrun.busy > 0);
        }
    }
}
