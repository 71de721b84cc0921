//! One attempt of a job as every view sees it: Slurm's facts, and a record from whichever tool.

use serde::Serialize;

use crate::{Cause, Job, Reason, Record, State, Status};

/// Whose record the AdminComment holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Gpuacct,
    Jobstats,
    /// The comment has CSCS's four figures and nothing else.
    Cscs,
    #[default]
    None,
    /// The comment is another tool's, or is jobstats' mark for "no data".
    Foreign,
    /// The record is damaged, too large or of a later format, or has impossible figures.
    Unreadable,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub job: Job,
    pub source: Source,
    /// Without figures, its status is `unknown`, and it has only what Slurm allocated.
    pub record: Record,
}

impl Run {
    pub fn of_record(job: Job, record: Record) -> Self {
        let mut run = Self { job, source: Source::Gpuacct, record };
        run.weigh_switch_faults();
        run
    }

    pub fn has_record(&self) -> bool {
        matches!(self.source, Source::Gpuacct | Source::Jobstats | Source::Cscs)
    }

    /// Whether `gpuacct run` measured it outside any job. Its id is then its process's.
    pub fn is_outside_slurm(&self) -> bool {
        self.record.gpuacct.command && self.job.partition.is_none()
    }

    pub fn id(&self) -> String {
        self.job.shown_id()
    }

    /// Says which component of a heterogeneous job it is.
    pub fn component(&self) -> Option<u32> {
        self.job.component().or_else(|| self.record.gpuacct.request.as_ref()?.component)
    }

    /// Gives the error in the job's output, if the job ended with it.
    pub fn cause(&self) -> Option<&Cause> {
        let cause = self.record.gpuacct.output.as_ref()?.cause.as_ref();
        cause.filter(|cause| cause.fits(self.job.state.as_ref()))
    }

    /// Says when the policy for idle jobs ended this one. The signal that comes before a
    /// cancellation may end it too, but not if it went back to work, completed or was requeued.
    pub fn ended_as_idle_at(&self) -> Option<i64> {
        let details = &self.record.gpuacct;
        let idle = details.idle.as_ref().filter(|idle| !idle.dry_run)?;
        let was_ended_by_signal = |signalled: &i64| {
            let tail_secs = details.shape.as_ref().map_or(u64::MAX, |shape| shape.idle_tail_secs);
            idle.due.is_some()
                && self.job.end.is_some_and(|end| end.abs_diff(*signalled) <= tail_secs)
                && (self.job.is(State::Failed) || self.job.is(State::Cancelled))
        };
        idle.cancelled.or(idle.signalled.filter(was_ended_by_signal))
    }

    /// Gives the time from the job's start to its end, with any suspension.
    pub fn elapsed_secs(&self) -> Option<u64> {
        let between = |start: Option<i64>, end: Option<i64>| {
            start.zip(end).map(|(start, end)| end.saturating_sub(start).max(0) as u64)
        };
        let details = &self.record.gpuacct;
        (between(self.job.start, self.job.end).or(self.job.elapsed_secs))
            .or(between(details.start, details.end))
    }

    /// Gives what Slurm calls the elapsed time, which leaves out any suspension.
    pub fn ran_secs(&self) -> Option<u64> {
        let secs = self.elapsed_secs()?;
        let is_wall_time =
            self.job.start.and(self.job.end).is_some() || self.job.elapsed_secs.is_none();
        let suspended_secs = self.record.gpuacct.suspendedsecs.filter(|_| is_wall_time);
        Some(
            secs.saturating_sub(suspended_secs.unwrap_or(0))
                .min(self.job.elapsed_secs.unwrap_or(secs)),
        )
    }

    /// Says why figures are missing. A node that Slurm gave up on is why it sent none.
    pub fn explain(&self, reason: Reason) -> String {
        let is_silent = matches!(reason, Reason::NodeMissing | Reason::NotWatched);
        if is_silent && self.job.is(State::NodeFail) {
            "a node was lost".to_owned()
        } else {
            reason.explanation(self.record.gpuacct.vendor())
        }
    }

    /// Gives the time that a GPU's figures are shares of. It runs from prolog to epilog, where
    /// those are known.
    pub fn watched_ms(&self) -> Option<u64> {
        let details = &self.record.gpuacct;
        let allocated_ms = details.allocsecs.map(|secs| secs.saturating_mul(1000));
        let each_ms = allocated_ms.zip(details.gpus).and_then(|(ms, gpus)| ms.checked_div(gpus));
        each_ms.or(self.elapsed_secs().map(|secs| secs.saturating_mul(1000)))
    }

    /// This is false for a job that is waiting, or was cancelled while it waited.
    pub fn has_started(&self) -> bool {
        let no_nodes = self.job.node_list.as_deref() == Some(Job::NO_NODES);
        self.has_record() || !(no_nodes || self.job.is(State::Pending))
    }

    /// This is false only if the record says that the job had no GPU, or, without a record, if
    /// Slurm does.
    pub fn may_have_gpus(&self) -> bool {
        if self.has_record() {
            self.record.gpuacct.status != Status::NoGpu
        } else {
            self.has_started() && self.job.gpus != Some(0)
        }
    }
}
