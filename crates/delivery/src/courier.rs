//! Stores records, and decides when a failed one is tried again.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use gpuacct_config::Config;
use gpuacct_os::paths;
use gpuacct_protocol::{Ended, Pending};
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::CommentUpdate;

use crate::spool::{self, Entry, Spool};
use crate::{Error, row, stored, turns};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// After this many, a flush takes slurmdbd to be down.
const OUTAGES_IN_A_ROW: u32 = 3;
/// An entry waits this long after slurmdbd answered and could not take it.
const POSTPONEMENT: Duration = Duration::from_secs(600);

/// A way to get a record into slurmdbd.
pub trait Route: Sync {
    fn store(&self, slurm: &Installation, update: &CommentUpdate) -> Result<(), Error>;

    /// Has one of these relays keep the record, and gives the job's row if that came along.
    fn hand_over(
        &self,
        slurm: &Installation,
        relays: &[String],
        pending: &Pending,
    ) -> Result<Option<Ended>, Error>;
}

/// Where a record has gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivered {
    ToSlurmdbd,
    ToRelay,
}

impl Delivered {
    /// Takes the record out of the spool. A relay does its own checks.
    pub fn close(self, entry: Entry, pending: &Pending) {
        match self {
            Self::ToSlurmdbd => stored::keep_for_recheck(entry, pending),
            Self::ToRelay => entry.remove(),
        }
    }
}

pub struct Courier<'a> {
    pub config: &'a Config,
    pub route: &'a dyn Route,
}

impl Courier<'_> {
    /// Delivers the record of a job that has just ended, and keeps trying until the deadline.
    ///
    /// It sends the job's row on `rows` as soon as it has it. It drops `worth_waiting` once an
    /// early success is no longer likely. A record that `is_spooled` is left to others if they
    /// already wait for slurmdbd.
    pub fn deliver_by(
        &self,
        deadline: Instant,
        is_spooled: bool,
        slurm: &Installation,
        pending: &Pending,
        rows: Sender<Ended>,
        worth_waiting: Sender<()>,
    ) -> Result<Delivered, Error> {
        let deliver = || self.by_either_route(slurm, pending, is_spooled, |row| _ = rows.send(row));
        retry_until(deadline, worth_waiting, deliver)
    }

    /// Stores a record that a relay has taken, and sends its job's row on `rows`.
    pub fn store_relayed(
        &self,
        deadline: Instant,
        slurm: &Installation,
        pending: &Pending,
        rows: Sender<Ended>,
    ) -> Result<(), Error> {
        let store = || self.directly(slurm, pending, |ended| _ = rows.send(ended)).map(drop);
        retry_until(deadline, mpsc::channel().0, store)
    }

    /// The relay comes first, since a port that drops its packets would cost each job 20 s.
    fn by_either_route(
        &self,
        slurm: &Installation,
        pending: &Pending,
        is_spooled: bool,
        on_row: impl Fn(Ended),
    ) -> Result<Delivered, Error> {
        let at_once = || self.directly(slurm, pending, &on_row);
        let directly =
            || if is_spooled { turns::in_turn(paths::KEPT.as_ref(), at_once) } else { at_once() };
        if !self.config.relay.takes_records() {
            return directly();
        }
        match self.route.hand_over(slurm, &self.config.relay.hosts, pending) {
            Ok(row) => {
                row.into_iter().for_each(&on_row);
                Ok(Delivered::ToRelay)
            }
            Err(relays) => directly().map_err(|direct| match direct {
                Error::Outage(_) => Error::NoRoute { relays: relays.into(), direct: direct.into() },
                answered => answered,
            }),
        }
    }

    fn directly(
        &self,
        slurm: &Installation,
        pending: &Pending,
        on_row: impl Fn(Ended),
    ) -> Result<Delivered, Error> {
        let ended = row::look_up(slurm, pending)?;
        on_row(ended.clone());
        let update = row::update(&ended, slurm, pending, self.config)?;
        update.map_or(Ok(()), |update| self.route.store(slurm, &update))?;
        Ok(Delivered::ToSlurmdbd)
    }

    /// Tries every entry, and tells `outcome` of each. Returns how many still wait. A running job's
    /// placeholder is not among those.
    pub fn flush(&self, mut outcome: impl FnMut(&PathBuf, Result<Pending, Error>)) -> usize {
        let (mut left, mut outages) = (0, 0);
        for path in Spool::of_node(self.config).paths() {
            let delivered = match Entry::lock(&path) {
                Some(entry) if outages < OUTAGES_IN_A_ROW => {
                    let delivered = self.deliver(&path, entry);
                    outages = if delivered.as_ref().is_err_and(Error::is_outage) {
                        outages + 1
                    } else {
                        0
                    };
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

    /// Tries at most so many of the entries that are due, tells `failed` of each that stays, and
    /// stops at an outage.
    pub fn flush_due(&self, most: usize, mut failed: impl FnMut(&Error)) {
        let paths = Spool::of_node(self.config).paths();
        let due =
            paths.iter().filter_map(|path| Some((path, Entry::lock(path).filter(Entry::is_due)?)));
        let outcomes = due.take(most).map(|(path, entry)| self.deliver(path, entry));
        for error in outcomes.filter_map(Result::err) {
            failed(&error);
            if error.is_outage() {
                break;
            }
        }
    }

    fn deliver(&self, path: &Path, entry: Entry) -> Result<Pending, Error> {
        let pending = match entry.read() {
            Ok(pending) => pending,
            Err(error @ Error::Protocol(gpuacct_protocol::Error::LaterFormat(_))) => {
                return Err(postponed(&entry, error));
            }
            Err(damaged) => return Err(set_aside(&entry, damaged)),
        };
        let slurm = self.slurm(&pending);
        // A running job's placeholder must stay, so that the job's own record can replace it.
        let delivered = if spool::is_relayed(path) || spool::is_of_running_job(path) {
            self.directly(&slurm, &pending, drop)
        } else {
            self.by_either_route(&slurm, &pending, true, drop)
        };
        match delivered {
            Ok(delivered) => {
                delivered.close(entry, &pending);
                Ok(pending)
            }
            Err(error @ (Error::NoRow | Error::NotEnded | Error::Record(_)))
                if self.is_too_old(&pending) && !spool::is_of_running_job(path) =>
            {
                Err(set_aside(&entry, error))
            }
            // When slurmdbd comes back, slurmctld takes a while to tell it of the jobs that have ended.
            Err(error @ (Error::NoRow | Error::NotEnded)) => {
                entry.postpone(jittered(age(&pending).clamp(LONGEST_PAUSE, POSTPONEMENT)));
                Err(error)
            }
            Err(error) => Err(postponed(&entry, error)),
        }
    }

    pub(crate) fn slurm(&self, pending: &Pending) -> Installation {
        Installation::find(self.config.slurm_prefix.as_deref(), pending.slurm_conf.clone())
    }

    /// Whether the job ended so long ago that its row will change no more.
    pub(crate) fn is_too_old(&self, pending: &Pending) -> bool {
        age(pending) > self.config.deadlines.row
    }
}

fn age(pending: &Pending) -> Duration {
    let ended = Duration::from_secs(pending.attempt.epilog.try_into().unwrap_or_default());
    UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(ended)
}

fn retry_until<T>(
    deadline: Instant,
    worth_waiting: Sender<()>,
    attempt: impl Fn() -> Result<T, Error>,
) -> Result<T, Error> {
    let (mut pause, mut worth_waiting) = (FIRST_PAUSE, Some(worth_waiting));
    loop {
        match attempt() {
            done @ (Ok(_) | Err(Error::Record(_) | Error::Crowded)) => return done,
            failed if Instant::now() + pause >= deadline => return failed,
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

/// After an outage the entry only goes to the back of the queue, in case the fault is its own.
fn postponed(entry: &Entry, error: Error) -> Error {
    entry.postpone(if error.is_outage() { Duration::ZERO } else { jittered(POSTPONEMENT) });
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
    pause / 2 + pause * (gpuacct_os::random() % 500) as u32 / 1000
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
