//! The way from the spool to a job's row in slurmdbd.

use std::path::PathBuf;
use std::time::Duration;

use gpuacct_config::{Config, RecordFormat};
use gpuacct_record::{Js1, Record, comment};
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::CommentUpdate;
use gpuacct_slurm::sacct::{self, Row};

use crate::export::{self, health, job_map};
use crate::helper::Helper;
use crate::site::Site;
use crate::spool::{Entry, Pending, Spool};
use crate::{Error, log};

const LOOK_UP_LIMIT: Duration = Duration::from_secs(20);
/// What a job does for earlier ones, so that slurmdbd isn't stormed when it comes back.
const FLUSHED_BY_A_JOB: usize = 20;
/// After this many, `gpuacct flush` takes slurmdbd to be down.
const OUTAGES_IN_A_ROW: u32 = 3;
/// For an entry that slurmdbd answered and could not take.
const POSTPONEMENT: Duration = Duration::from_secs(600);

/// An attempt's row, once Slurm has finished writing it.
#[derive(Clone)]
pub(crate) struct Ended {
    pub row: Row,
    /// The record, with what the row adds to it.
    pub record: Record,
    /// Another attempt has begun, and has the job's output file.
    pub superseded: bool,
}

/// Until the row has its end, slurmctld's own copy of the comment could overwrite ours.
pub(crate) fn look_up(slurm: &Installation, pending: &Pending) -> Result<Ended, Error> {
    let rows = sacct::rows(slurm, pending.attempt.job, LOOK_UP_LIMIT)?;
    let row = pending.attempt.find(&rows).ok_or(Error::NoRow)?;
    row.end.ok_or(Error::NotEnded)?;
    let mut record = pending.record.clone();
    record.expect_nodes(row.nodes);
    record.prefer_slurm_energy(row.joules.unwrap_or_default());
    Ok(Ended {
        row: row.clone(),
        record,
        superseded: (rows.iter()).any(|other| other.job == row.job && other.start > row.start),
    })
}

/// Does nothing if the row has a record that covers as much.
pub(crate) fn store(
    helper: &Helper,
    config: &Config,
    slurm: &Installation,
    pending: &Pending,
    Ended { row, record, .. }: &Ended,
) -> Result<(), Error> {
    let js1 = (config.record_format == RecordFormat::Js1)
        .then(|| pending.js1.clone().unwrap_or_else(|| Js1::without_nodes(record)));
    let Some(comment) = comment::write_with(&row.admin_comment, record, js1.as_ref())? else {
        return Ok(());
    };
    let update = CommentUpdate {
        cluster: pending.attempt.cluster.clone(),
        job: row.array_task.map_or(row.job.to_string(), |task| task.to_string()),
        end: row.end.ok_or(Error::NotEnded)?,
        comment,
    };
    helper.store(slurm, &update)
}

/// Tries every entry that no watcher is working on, and tells `outcome` of each. Returns how many
/// of those are left.
pub fn flush(mut outcome: impl FnMut(&PathBuf, Result<Pending, Error>)) -> Result<usize, Error> {
    let site = Site::load_and_complain();
    // After a crash of the node, this may be the first of gpuacct to run.
    health::refresh(&site.config);
    job_map::update(&site.config, None, Vec::new());
    let spool = Spool::of_node(&site.config);
    export::settle();
    if !site.may_write() && spool.waiting() > 0 {
        return Err(Error::Held);
    }
    let helper = Helper::in_libexec()?;
    let (mut left, mut outages) = (0, 0);
    for path in spool.paths().into_iter().filter(|_| site.may_write()) {
        let Some(entry) = Entry::lock(&path) else { continue };
        left += 1;
        if outages < OUTAGES_IN_A_ROW {
            let delivered = deliver(&helper, &site.config, entry);
            outages = if is_outage(&delivered) { outages + 1 } else { 0 };
            left -= usize::from(delivered.is_ok());
            outcome(&path, delivered);
        }
    }
    export::settle();
    Ok(left)
}

/// Delivers a few of the records that earlier jobs had to leave.
pub(crate) fn flush_some(helper: &Helper, config: &Config) {
    let paths = Spool::of_node(config).paths();
    let due = paths.iter().filter_map(|path| Entry::lock(path)).filter(Entry::is_due);
    for entry in due.take(FLUSHED_BY_A_JOB) {
        let delivered = deliver(helper, config, entry);
        if let Err(error) = &delivered {
            log::warn(format_args!("a record stays in the spool: {error}"));
        }
        if is_outage(&delivered) {
            break;
        }
    }
}

/// sacct gave no answer, so other entries are unlikely to fare better.
fn is_outage(outcome: &Result<Pending, Error>) -> bool {
    use gpuacct_slurm::Error::{Failed, Run, TimedOut};
    matches!(outcome, Err(Error::Slurm(
        Failed { program, .. } | Run { program, .. } | TimedOut { program, .. }
    )) if program == "sacct")
}

fn deliver(helper: &Helper, config: &Config, entry: Entry) -> Result<Pending, Error> {
    let outcome = entry.read().and_then(|pending| {
        let slurm = Installation::find(config.slurm_prefix.as_deref(), pending.slurm_conf.clone());
        store(helper, config, &slurm, &pending, &look_up(&slurm, &pending)?)?;
        Ok(pending)
    });
    match &outcome {
        Ok(_) => entry.remove(),
        // To the back of the queue, in case the fault is the entry's own.
        Err(_) if is_outage(&outcome) => entry.postpone(Duration::ZERO),
        Err(_) => entry.postpone(POSTPONEMENT),
    }
    let failures = u64::from(outcome.is_err());
    health::update(config, move |it| it.failed_deliveries += failures);
    outcome
}
