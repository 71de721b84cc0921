//! Puts back the records that slurmctld has overwritten.
//!
//! Until slurmctld forgets an ended job, a restart, a reconfigure or a requeue makes it send the
//! job's end to slurmdbd again. If the job ever had an AdminComment there, that replaces the record.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use gpuacct_os::{log, paths};
use gpuacct_protocol::Pending;
use gpuacct_record::Job;
use gpuacct_slurm::scontrol;

use crate::entry::{self, Entry};
use crate::{Courier, Error, row, stored};

/// This many ids fit one call of sacct, and as many open files fit the usual limit.
const CHECKED_AT_ONCE: usize = 500;
/// After a failure, the records are next checked this much later.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// Says when a check is next worth making, or `None` if no stored record is left.
pub fn next_due() -> Option<SystemTime> {
    entry::list(paths::STORED.as_ref()).iter().find_map(|path| entry::due_at(path))
}

/// Checks the stored records that are due, and lets go of those that are final.
pub fn run(courier: &Courier) {
    let paths = entry::list(paths::STORED.as_ref());
    for paths in paths.chunks(CHECKED_AT_ONCE) {
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for entry in paths.iter().filter_map(|path| Entry::lock(path)).filter(Entry::is_due) {
            match entry.read() {
                Ok(pending) => {
                    by_cluster.entry(pending.slurm_conf.clone()).or_default().push((entry, pending))
                }
                // A flush then says what is wrong with it.
                Err(_) => back_to_spool(entry),
            }
        }
        by_cluster.into_values().for_each(|due| check_all(courier, due));
    }
}

fn check_all(courier: &Courier, due: Vec<(Entry, Pending)>) {
    let slurm = courier.slurm(&due[0].1);
    let jobs: Vec<_> = due.iter().map(|(_, pending)| pending.attempt.job).collect();
    // A slurmctld that is down has forgotten nothing, however long ago the jobs ended.
    let rows =
        scontrol::ping(&slurm).map_err(Error::Outage).and_then(|()| row::rows(&slurm, &jobs));
    let rows = rows.inspect_err(|error| {
        log::once("recheck", format_args!("can't check stored records: {error}"))
    });
    for (entry, pending) in due {
        match rows.as_ref().map(|rows| is_final(courier, &pending, rows)) {
            Ok(Ok(true)) => entry.remove(),
            Ok(Ok(false)) => entry.postpone(stored::time_to_forget(&pending)),
            Ok(Err(error)) => {
                log::job(
                    pending.attempt.job,
                    format_args!("its record is back in the spool: {error}"),
                );
                back_to_spool(entry);
            }
            Err(_) => entry.postpone(RETRY_AFTER),
        }
    }
}

/// Stores the record again if it is gone. Returns false if it must be checked once more.
fn is_final(courier: &Courier, pending: &Pending, rows: &[Job]) -> Result<bool, Error> {
    let (slurm, config, job) = (courier.slurm(pending), courier.config, pending.attempt.job);
    let ended = match row::among(rows, pending) {
        // slurmdbd has purged the job.
        Err(Error::NoRow) => return Ok(true),
        ended => ended?,
    };
    if let Some(update) = row::update(&ended, &slurm, pending, config)? {
        courier.route.store(&slurm, &update)?;
        log::job(job, "Slurm had overwritten its record, which is now stored again");
        return Ok(courier.is_too_old(pending));
    }
    // slurmctld holds some jobs for longer, such as the tasks of an array that still runs. That
    // matters only where it has a comment of its own.
    let end = ended.job.end.unwrap_or_default();
    let is_forgotten = || scontrol::remembers(&slurm, job, end).is_ok_and(|remembers| !remembers);
    Ok(row::holds_only_the_record(&ended, pending, config)
        || courier.is_too_old(pending)
        || is_forgotten())
}

fn back_to_spool(entry: Entry) {
    if entry.move_to(paths::SPOOL.as_ref()).is_err() {
        entry.postpone(RETRY_AFTER);
    }
}
