//! An attempt that has ended, on its way to its report.

use gpuacct_record::{ArrayTask, Job, Record, State};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Sent", into = "Sent")]
pub struct Ended {
    pub job: Job,
    /// The record, with what the job's row adds to it.
    pub record: Record,
    /// Another attempt has begun, and has the job's output file.
    pub superseded: bool,
}

/// A watcher that has run since before an upgrade has some of the job's facts beside `job`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Sent {
    job: Job,
    record: Record,
    superseded: bool,
    state: Option<State>,
    end: Option<i64>,
    array_task: Option<ArrayTask>,
    booking: Booking,
}

#[derive(Default, Serialize, Deserialize)]
struct Booking {
    state: Option<State>,
    cpus: Option<u64>,
}

impl From<Ended> for Sent {
    fn from(Ended { job, record, superseded }: Ended) -> Self {
        let (state, end, array_task) = (job.state.clone(), job.end, job.array_task);
        let booking = Booking { state: state.clone(), cpus: job.cpus };
        Self { job, record, superseded, state, end, array_task, booking }
    }
}

impl From<Sent> for Ended {
    fn from(Sent { mut job, record, superseded, state, end, array_task, booking }: Sent) -> Self {
        (job.state, job.cpus) = (state.or(booking.state), booking.cpus);
        (job.end, job.array_task) = (job.end.or(end), job.array_task.or(array_task));
        Self { job, record, superseded }
    }
}
