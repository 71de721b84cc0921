//! Finds an attempt's row in slurmdbd, and works out its new comment.

use std::time::Duration;

use gpuacct_config::{Config, RecordFormat};
use gpuacct_protocol::{Error, Pending, Settled};
use gpuacct_record::{Details, EarlierAttempts, JobId, Js1, Output, Record, comment};
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::CommentUpdate;
use gpuacct_slurm::sacct::{self, Row};

use crate::names;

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

impl From<Ended> for Settled {
    fn from(Ended { row, record, superseded }: Ended) -> Self {
        Self { record, state: row.state, end: row.end, array_task: row.array_task, superseded }
    }
}

impl Ended {
    /// Until the row has its end, slurmctld's own copy of the comment could overwrite ours.
    pub fn look_up(slurm: &Installation, pending: &Pending) -> Result<Self, Error> {
        Self::among(&rows(slurm, &[pending.attempt.job])?, pending)
    }

    pub(crate) fn among(rows: &[Row], pending: &Pending) -> Result<Self, Error> {
        let row = pending.attempt.find(rows).ok_or(Error::NoRow)?;
        row.end.ok_or(Error::NotEnded)?;
        let mut record = pending.record.clone();
        record.expect_nodes(row.nodes);
        if let Some(grant) = pending.attempt.grant(rows) {
            record.settle(&grant);
        }
        if let Some(request) =
            record.gpuacct.request.as_mut().filter(|_| !row.submit_line.is_empty())
        {
            request.add_command(&row.submit_line);
            gpuacct_scan::script::add_command(request, &row.submit_line);
            request.earlier = earlier_attempts(pending.attempt.earlier(rows));
        }
        // A job that caught an error and ended well has no cause.
        if let Some(output) = record.gpuacct.output.as_mut().filter(|_| row.state == "COMPLETED") {
            output.cause = None;
        }
        record.gpuacct.output.take_if(|output| *output == Output::default());
        // Something else ended the job in the moment in which gpuacct meant to.
        if let Some(idle) = record.gpuacct.idle.as_mut().filter(|idle| !idle.dry_run) {
            idle.cancelled.take_if(|_| row.state != "CANCELLED");
        }
        let joules = row.joules.unwrap_or_default();
        if pending.alone {
            record.prefer_slurm_energy(joules);
        } else {
            record.fall_back_on_slurm_energy(joules);
        }
        let superseded = rows.iter().any(|other| other.job == row.job && other.start > row.start);
        Ok(Self { row: row.clone(), record, superseded })
    }

    /// Gives `None` if the row already has a record that covers as much.
    pub(crate) fn update(
        &self,
        slurm: &Installation,
        pending: &Pending,
        config: &Config,
    ) -> Result<Option<CommentUpdate>, Error> {
        let row = &self.row;
        let added = |with_names| self.added_to(&row.admin_comment, with_names, pending, config);
        let Some(mut comment) = added(false)? else { return Ok(None) };
        if names::may_be_stored(config, slurm, &pending.attempt) {
            comment = added(true)?.unwrap_or(comment);
        }
        Ok(Some(CommentUpdate {
            cluster: pending.attempt.cluster.clone(),
            job: row.array_task.map_or(row.job.to_string(), |task| task.to_string()),
            end: row.end.ok_or(Error::NotEnded)?,
            comment,
        }))
    }

    /// Whether nobody else has written anything into the row's comment.
    pub(crate) fn holds_only_the_record(&self, pending: &Pending, config: &Config) -> bool {
        [true, false].into_iter().any(|with_names| {
            self.added_to("", with_names, pending, config)
                .is_ok_and(|own| own.as_ref() == Some(&self.row.admin_comment))
        })
    }

    fn added_to(
        &self,
        comment: &str,
        with_names: bool,
        pending: &Pending,
        config: &Config,
    ) -> Result<Option<String>, Error> {
        let mut record = self.record.clone();
        if !with_names {
            record.drop_names();
        }
        let js1 = (config.record_format == RecordFormat::Js1)
            .then(|| pending.js1.clone().unwrap_or_else(|| Js1::without_nodes(&record)));
        Ok(comment::write_with(comment, &record, js1.as_ref())?)
    }
}

fn earlier_attempts(rows: Vec<&Row>) -> Option<EarlierAttempts> {
    let most = |figure: fn(Details) -> Option<u64>| {
        let of_row = |row: &&Row| {
            let details = comment::read(&row.admin_comment).ok()??.gpuacct;
            Some(details).filter(|details| details.complete).and_then(figure)
        };
        rows.iter().map(of_row).collect::<Option<Vec<_>>>()?.into_iter().max()
    };
    (!rows.is_empty()).then(|| EarlierAttempts {
        secs: rows.iter().map(|row| Some(row.end?.abs_diff(row.start?))).sum(),
        hostmem: most(|details| details.hostmem),
        used_gpus: most(|details| details.used_gpus),
    })
}

pub(crate) fn rows(slurm: &Installation, jobs: &[JobId]) -> Result<Vec<Row>, Error> {
    sacct::rows_of_all(slurm, jobs, LOOK_UP_LIMIT).map_err(|error| match error {
        gpuacct_slurm::Error::Output { .. } => Error::Slurm(error),
        no_answer => Error::Outage(no_answer),
    })
}
