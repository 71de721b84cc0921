//! Slurm has the last word on what a job was given. Nodes know only the time that they watched.

use crate::{Reason, Record, Scope, Status, figures};

/// Slurm counts whole seconds, and a prolog starts a moment after the job. A gap of this much for
/// each GPU is not worth telling.
pub(crate) const SLACK_SECS: u64 = 5;
/// A site's own prolog may run before ours. A record stays complete if that took less than this.
const UNWATCHED_PCT: u64 = 10;

/// What Slurm's accounting says that one attempt of a job was given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Grant {
    /// The most that it had at once.
    pub nodes: u64,
    /// The most that it had at once. This is unknown where Slurm doesn't count the job's GPUs.
    pub gpus: Option<u64>,
    pub gpu_secs: Option<u64>,
    /// How long the job ran. Time in suspension is left out of this and of `gpu_secs`.
    pub secs: u64,
    pub suspended_secs: u64,
    pub resized: bool,
}

impl Record {
    /// Takes the allocated GPUs and time from Slurm, and counts what nobody watched as unmeasured.
    /// Doing this twice changes nothing.
    pub fn settle(&mut self, grant: &Grant) {
        self.expect_nodes(grant.nodes);
        let details = &mut self.gpuacct;
        details.resized |= grant.resized;
        let newly_suspended =
            grant.suspended_secs.saturating_sub(details.suspendedsecs.unwrap_or(0));
        if newly_suspended > 0 {
            details.suspendedsecs = Some(grant.suspended_secs);
            let share =
                |secs: u64| secs.saturating_mul(grant.secs) / (grant.secs + newly_suspended);
            details.coresecs = details.coresecs.map(share);
        }
        // Without Slurm's count, only the nodes know what each size of a resized job had.
        let by_nodes = details.gpus.filter(|_| !grant.resized);
        let by_nodes = by_nodes.map(|gpus| gpus.saturating_mul(grant.secs));
        let Some(allocated) =
            grant.gpu_secs.or(by_nodes).filter(|_| details.status != Status::NoGpu)
        else {
            return;
        };
        let watched_gpus = details.gpus.unwrap_or_default();
        let running = |secs: u64| secs.saturating_sub(watched_gpus.saturating_mul(newly_suspended));
        let watched = details.allocsecs.map(running);
        let gpus = grant.gpus.unwrap_or(watched_gpus);
        let has_all = details.reported >= details.nodes && watched_gpus >= gpus;
        // Slurm's times include a step of its own clock, and the nodes' times don't.
        let is_on_time = details.per_node.iter().all(|node| node.watched_ms.is_none());
        let was_stepped = details.reasons.contains_key(&Reason::ClockStep) && is_on_time;
        let by_nodes = watched.filter(|_| was_stepped && has_all && !grant.resized);
        let allocated = by_nodes.unwrap_or(allocated);
        let is_near = |secs: u64| allocated.saturating_sub(secs) <= gpus.saturating_mul(SLACK_SECS);
        let all_watched = has_all && watched.is_some_and(is_near);
        details.measuredsecs = match details.measuredsecs.map(running) {
            None if all_watched || self.gpusecs.is_none() => None,
            // If the node lost the job's start, the held time is all that is known to be covered.
            measured => Some(measured.or(watched).or(details.heldsecs).unwrap_or(0).min(allocated)),
        };
        let unwatched = allocated.saturating_sub(watched.unwrap_or(allocated));
        let is_late = !all_watched && unwatched > allocated.saturating_mul(UNWATCHED_PCT) / 100;
        if details.complete && (is_late || watched_gpus < gpus) {
            let late = details.per_node.iter().filter(|node| node.watched_ms.is_some()).count();
            details.reasons.insert(Reason::LateStart, (late as u64).max(1));
            details.complete = false;
        }
        if gpus != watched_gpus {
            let of_gpus = figures().iter().filter(|figure| figure.scope == Scope::Gpu);
            for figure in of_gpus.filter(|figure| details.totals.contains_key(figure.name)) {
                details.totals_from.entry(figure.name.to_owned()).or_insert(watched_gpus);
            }
        }
        (details.gpus, details.allocsecs) = (Some(gpus), Some(allocated));
    }
}
