//! Stores records, and decides when a failed one is tried again.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use gpuacct_config::Config;
use gpuacct_protocol::{Error, Pending, paths};
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::CommentUpdate;

use crate::row::Ended;
use crate::spool::{self, Entry, Spool};
use crate::stored;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A job delivers only this many earlier records, so that slurmdbd isn't stormed when it comes back.
const FLUSHED_BY_A_JOB: usize = 20;
/// After this many, a flush takes slurmdbd to be down.
const OUTAGES_IN_A_ROW: u32 = 3;
/// An entry waits this long after slurmdbd answered and could not take it.
const POSTPONEMENT: Duration = Duration::from_secs(600);

/// A way to write a comment into slurmdbd.
pub trait Route: Sync {
    fn store(&self, slurm: &Installation, update: &CommentUpdate) -> Result<(), Error>;
}

pub struct Courier<'a> {
    pub config: &'a Config,
    pub route: &'a dyn Route,
}

impl Courier<'_> {
    /// Stores the record of a job that has just ended, and keeps trying until the deadline.
    ///
    /// It sends the job's row on `rows` as soon as it has it. It drops `worth_waiting` once an
    /// early success is no longer likely.
    pub fn store_by(
        &self,
        deadline: Instant,
        slurm: &Installation,
        pending: &Pending,
        rows: Sender<Ended>,
        worth_waiting: Sender<()>,
    ) -> Result<(), Error> {
        let (mut pause, mut worth_waiting) = (FIRST_PAUSE, Some(worth_waiting));
        loop {
            let stored = Ended::look_up(slurm, pending).and_then(|ended| {
                let _ = rows.send(ended.clone());
                self.store(slurm, pending, &ended)
            });
            match stored {
                Ok(()) | Err(Error::Record(_)) => return stored,
                Err(_) if Instant::now() + pause >= deadline => return stored,
                Err(Error::NoRow | Error::NotEnded) => {}
                Err(_) => {
                    worth_waiting.take();
                    pause = pause.max(Duration::from_secs(1));
                }
            }
            thread::sleep(jittered(pause));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Tries every entry, and tells `outcome` of each. Returns how many still wait. A running job's
    /// placeholder is not among those.
    pub fn flush(&self, mut outcome: impl FnMut(&PathBuf, Result<Pending, Error>)) -> usize {
        let (mut left, mut outages) = (0, 0);
        for path in Spool::of_node(self.config).paths() {
            let delivered = match Entry::lock(&path) {
                Some(entry) if outages < OUTAGES_IN_A_ROW => {
                    let delivered = self.deliver(&path, entry);
                    outages =
                        if matches!(delivered, Err(Error::Outage(_))) { outages + 1 } else { 0 };
                    Some(delivered)
                }
                Some(_) => None,
                None if path.exists() => Some(Err(Error::InHand)),
                None => continue,
            };
            if !spool::is_of_running_job(&path) {
                left += usize::from(!matches!(delivered, Some(Ok(_) | Err(Error::SetAside(_)))));
                delivered.into_iter().for_each(|delivered| outcome(&path, delivered));
            }
        }
        left
    }

    /// Delivers a few of the records that earlier jobs had to leave, and tells `failed` of each
    /// that stays.
    pub fn flush_some(&self, mut failed: impl FnMut(&Error)) {
        let paths = Spool::of_node(self.config).paths();
        let due =
            paths.iter().filter_map(|path| Some((path, Entry::lock(path).filter(Entry::is_due)?)));
        let outcomes = due.take(FLUSHED_BY_A_JOB).map(|(path, entry)| self.deliver(path, entry));
        for error in outcomes.filter_map(Result::err) {
            failed(&error);
            if matches!(error, Error::Outage(_)) {
                break;
            }
        }
    }

    fn deliver(&self, path: &Path, entry: Entry) -> Result<Pending, Error> {
        let pending = match entry.read() {
            Ok(pending) => pending,
            Err(error @ Error::LaterFormat(_)) => return Err(postponed(&entry, error)),
            Err(damaged) => return Err(set_aside(&entry, damaged)),
        };
        let slurm = self.slurm(&pending);
        match Ended::look_up(&slurm, &pending)
            .and_then(|ended| self.store(&slurm, &pending, &ended))
        {
            Ok(()) => {
                stored::keep_for_recheck(entry, &pending);
                Ok(pending)
            }
            Err(error @ (Error::NoRow | Error::NotEnded | Error::Record(_)))
                if self.is_too_old(&pending) && !spool::is_of_running_job(path) =>
            {
                Err(set_aside(&entry, error))
            }
            Err(error) => Err(postponed(&entry, error)),
        }
    }

    pub(crate) fn slurm(&self, pending: &Pending) -> Installation {
        Installation::find(self.config.slurm_prefix.as_deref(), pending.slurm_conf.clone())
    }

    /// Whether the job ended so long ago that its row will change no more.
    pub(crate) fn is_too_old(&self, pending: &Pending) -> bool {
        let ended = Duration::from_secs(pending.attempt.epilog.try_into().unwrap_or_default());
        UNIX_EPOCH.elapsed().is_ok_and(|now| now.saturating_sub(ended) > self.config.deadlines.row)
    }

    fn store(&self, slurm: &Installation, pending: &Pending, ended: &Ended) -> Result<(), Error> {
        let update = ended.update(pending, self.config)?;
        update.map_or(Ok(()), |update| self.route.store(slurm, &update))
    }
}

/// After an outage the entry only goes to the back of the queue, in case the fault is its own.
fn postponed(entry: &Entry, error: Error) -> Error {
    let is_outage = matches!(error, Error::Outage(_));
    entry.postpone(if is_outage { Duration::ZERO } else { jittered(POSTPONEMENT) });
    error
}

fn set_aside(entry: &Entry, error: Error) -> Error {
    match entry.move_to(paths::SET_ASIDE.as_ref()) {
        Ok(()) => Error::SetAside(error.into()),
        Err(_) => postponed(entry, error),
    }
}

/// Gives between half and all of the pause, so that jobs that ended together don't retry together.
fn jittered(pause: Duration) -> Duration {
    pause / 2 + pause * (RandomState::new().hash_one(()) % 500) as u32 / 1000
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pauses_are_spread_out_and_never_longer_than_asked() {
        let pauses: BTreeSet<_> = (0..200).map(|_| jittered(LONGEST_PAUSE)).collect();
        assert!(pauses.len() > 50);
        assert!(pauses.iter().all(|pause| (LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(pause)));
    }
}
