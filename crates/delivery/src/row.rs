//! Finds an attempt's row in slurmdbd, and works out its new comment.

use std::time::Duration;

use gpuacct_config::RecordFormat;
use gpuacct_protocol::{Error, Pending};
use gpuacct_record::{Js1, Record, comment};
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::CommentUpdate;
use gpuacct_slurm::sacct::{self, Row};

const LOOK_UP_LIMIT: Duration = Duration::from_secs(20);

/// An attempt's row, once Slurm has finished writing it.
#[derive(Clone)]
pub struct Ended {
    pub row: Row,
    /// The record, with what the row adds to it.
    pub record: Record,
    /// Another attempt has begun, and has the job's output file.
    pub superseded: bool,
}

impl Ended {
    /// Until the row has its end, slurmctld's own copy of the comment could overwrite ours.
    pub(crate) fn look_up(slurm: &Installation, pending: &Pending) -> Result<Self, Error> {
        let rows = sacct::rows(slurm, pending.attempt.job, LOOK_UP_LIMIT);
        let rows = rows.map_err(|error| match error {
            gpuacct_slurm::Error::Output { .. } => Error::Slurm(error),
            no_answer => Error::Outage(no_answer),
        })?;
        let row = pending.attempt.find(&rows).ok_or(Error::NoRow)?;
        row.end.ok_or(Error::NotEnded)?;
        let mut record = pending.record.clone();
        record.expect_nodes(row.nodes);
        record.prefer_slurm_energy(row.joules.unwrap_or_default());
        let superseded = rows.iter().any(|other| other.job == row.job && other.start > row.start);
        Ok(Self { row: row.clone(), record, superseded })
    }

    /// Gives `None` if the row already has a record that covers as much.
    pub(crate) fn update(
        &self,
        pending: &Pending,
        format: RecordFormat,
    ) -> Result<Option<CommentUpdate>, Error> {
        let Self { row, record, .. } = self;
        let js1 = (format == RecordFormat::Js1)
            .then(|| pending.js1.clone().unwrap_or_else(|| Js1::without_nodes(record)));
        let Some(comment) = comment::write_with(&row.admin_comment, record, js1.as_ref())? else {
            return Ok(None);
        };
        Ok(Some(CommentUpdate {
            cluster: pending.attempt.cluster.clone(),
            job: row.array_task.map_or(row.job.to_string(), |task| task.to_string()),
            end: row.end.ok_or(Error::NotEnded)?,
            comment,
        }))
    }
}
