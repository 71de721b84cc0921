//! Finds an attempt's row in slurmdbd, and works out its new comment.

use std::time::Duration;

use gpuacct_config::{Config, RecordFormat};
use gpuacct_protocol::{Ended, Pending};
use gpuacct_record::{Details, EarlierAttempts, Job, JobId, Js1, Output, Record, State, comment};
use gpuacct_slurm::libslurm::CommentUpdate;
use gpuacct_slurm::{Installation, sacct};

use crate::attempt::AttemptRows;
use crate::{Error, names};

const LOOK_UP_LIMIT: Duration = Duration::from_secs(20);

/// Until the row has its end, slurmctld's own copy of the comment could overwrite ours.
pub fn look_up(slurm: &Installation, pending: &Pending) -> Result<Ended, Error> {
    among(&rows(slurm, &[pending.attempt.job])?, pending)
}

pub(crate) fn among(rows: &[Job], pending: &Pending) -> Result<Ended, Error> {
    let rows = AttemptRows::find(&pending.attempt, rows).ok_or(Error::NoRow)?;
    let job = Job { start: rows.start(), ..rows.last().clone() };
    job.end.ok_or(Error::NotEnded)?;
    let mut record = pending.record.clone();
    record.expect_nodes(job.nodes.unwrap_or(0));
    if let Some(grant) = rows.grant() {
        record.gpuacct.first_start = job.start.filter(|_| grant.resized);
        record.fit_to(&job, &pending.edges);
        record.settle(&grant);
    }
    if let Some(request) = record.gpuacct.request.as_mut().filter(|_| !job.submit_line.is_empty()) {
        gpuacct_scan::script::add_command(request, &job.submit_line);
        request.earlier = earlier_attempts(rows.earlier());
    }
    if let Some(output) = record.gpuacct.output.as_mut() {
        output.cause.take_if(|cause| !cause.fits(job.state.as_ref()));
        output.reason_elsewhere &= job.is(State::Failed);
    }
    record.gpuacct.output.take_if(|output| *output == Output::default());
    // Something else ended the job in the moment in which gpuacct meant to.
    if let Some(idle) = record.gpuacct.idle.as_mut().filter(|idle| !idle.dry_run) {
        idle.cancelled.take_if(|_| !job.is(State::Cancelled));
    }
    let joules = job.plausible_joules().unwrap_or_default();
    if pending.alone {
        record.prefer_slurm_energy(joules);
    } else {
        record.fall_back_on_slurm_energy(joules);
    }
    Ok(Ended { job, record, superseded: rows.has_later() })
}

/// Gives `None` if the row already has a record that covers as much.
pub(crate) fn update(
    Ended { job, record, .. }: &Ended,
    slurm: &Installation,
    pending: &Pending,
    config: &Config,
) -> Result<Option<CommentUpdate>, Error> {
    let added = |with_names| add_to(&job.admin_text(), record, with_names, pending, config);
    let Some(mut comment) = added(false)? else { return Ok(None) };
    if names::may_be_stored(config, slurm, &pending.attempt) {
        comment = added(true)?.unwrap_or(comment);
    }
    Ok(Some(CommentUpdate {
        cluster: pending.attempt.cluster.clone(),
        job: job.label(),
        end: job.end.ok_or(Error::NotEnded)?,
        comment,
    }))
}

/// Whether nobody else has written anything into the row's comment.
pub(crate) fn holds_only_the_record(ended: &Ended, pending: &Pending, config: &Config) -> bool {
    [true, false].into_iter().any(|with_names| {
        add_to("", &ended.record, with_names, pending, config)
            .is_ok_and(|own| own.is_some_and(|own| own == ended.job.admin_text()))
    })
}

fn add_to(
    comment: &str,
    record: &Record,
    with_names: bool,
    pending: &Pending,
    config: &Config,
) -> Result<Option<String>, Error> {
    let mut record = record.clone();
    if !with_names {
        record.drop_names();
    }
    let js1 = (config.record_format == RecordFormat::Js1)
        .then(|| pending.js1.clone().unwrap_or_else(|| Js1::without_nodes(&record)));
    Ok(comment::write(comment, &record, js1.as_ref())?)
}

fn earlier_attempts(rows: Vec<&Job>) -> Option<EarlierAttempts> {
    let most = |figure: fn(Details) -> Option<u64>| {
        let of_row = |row: &&Job| {
            let details = comment::read(&row.admin_text()).ok()??.gpuacct;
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

pub(crate) fn rows(slurm: &Installation, jobs: &[JobId]) -> Result<Vec<Job>, Error> {
    sacct::rows(slurm, jobs, LOOK_UP_LIMIT).map_err(|error| match error {
        gpuacct_slurm::Error::Output { .. } => Error::Slurm(error),
        no_answer => Error::Outage(no_answer),
    })
}
