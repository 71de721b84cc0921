//! One attempt of a job as every view sees it: Slurm's facts, and a record from whichever tool.

use serde::{Deserialize, Serialize};

use crate::{Job, Record, Status};

/// What Slurm's accounting adds to a [`Job`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Booking {
    /// The id as sacct prints it, such as `123_4` or `123+1`.
    pub id: Option<String>,
    /// The first word of the job's state, such as `CANCELLED`.
    pub state: Option<String>,
    pub nodes: Option<u64>,
    pub node_list: Option<String>,
    /// This is also 0 where Slurm's accounting doesn't count GPUs.
    pub gpus: Option<u64>,
    pub gpu_type: Option<String>,
    pub cpus: Option<u64>,
    pub mem_bytes: Option<u64>,
    pub elapsed_secs: Option<u64>,
}

impl Booking {
    /// The node list of a job that never ran.
    pub const NO_NODES: &str = "None assigned";
    /// The GPU type of a job that has shards or MPS shares, and no whole GPU.
    pub const SHARDS: &str = "shard";

    pub fn has_shards(&self) -> bool {
        self.gpu_type.as_deref() == Some(Self::SHARDS)
    }
}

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

impl Source {
    pub fn name(self) -> String {
        self.to_string()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub job: Job,
    pub booking: Booking,
    pub source: Source,
    /// Without figures, its status is `unknown`, and it has only what Slurm allocated.
    pub record: Record,
}

impl Run {
    pub fn of_record(job: Job, booking: Booking, record: Record) -> Self {
        Self { job, booking, source: Source::Gpuacct, record }
    }

    pub fn has_record(&self) -> bool {
        matches!(self.source, Source::Gpuacct | Source::Jobstats | Source::Cscs)
    }

    pub fn id(&self) -> String {
        self.booking.id.clone().unwrap_or_else(|| self.job.label())
    }

    pub fn is_in_state(&self, state: &str) -> bool {
        self.booking.state.as_deref() == Some(state)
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
                && (self.is_in_state("FAILED") || self.is_in_state("CANCELLED"))
        };
        idle.cancelled.or(idle.signalled.filter(was_ended_by_signal))
    }

    pub fn elapsed_secs(&self) -> Option<u64> {
        let between = |start: Option<i64>, end: Option<i64>| {
            start.zip(end).map(|(start, end)| end.saturating_sub(start).max(0) as u64)
        };
        let details = &self.record.gpuacct;
        (between(self.job.start, self.job.end).or(self.booking.elapsed_secs))
            .or(between(details.start, details.end))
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
        let no_nodes = self.booking.node_list.as_deref() == Some(Booking::NO_NODES);
        self.has_record() || !(no_nodes || self.is_in_state("PENDING"))
    }

    /// This is false only if the record says that the job had no GPU, or, without a record, if
    /// Slurm does.
    pub fn may_have_gpus(&self) -> bool {
        if self.has_record() {
            self.record.gpuacct.status != Status::NoGpu
        } else {
            self.has_started() && self.booking.gpus != Some(0)
        }
    }
}
