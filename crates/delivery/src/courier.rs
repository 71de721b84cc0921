//! Stores records, and decides when a failed one is tried again.

use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_config::Config;
use gpuacct_protocol::{Error, Pending};
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::CommentUpdate;

use crate::row::Ended;
use crate::spool::{Entry, Spool};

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
            thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Tries every entry that no watcher is working on, and tells `outcome` of each. Returns how
    /// many of those are left.
    pub fn flush(&self, mut outcome: impl FnMut(&PathBuf, Result<Pending, Error>)) -> usize {
        let (mut left, mut outages) = (0, 0);
        for path in Spool::of_node(self.config).paths() {
            let Some(entry) = Entry::lock(&path) else { continue };
            left += 1;
            if outages < OUTAGES_IN_A_ROW {
                let delivered = self.deliver(entry);
                outages = if matches!(delivered, Err(Error::Outage(_))) { outages + 1 } else { 0 };
                left -= usize::from(delivered.is_ok());
                outcome(&path, delivered);
            }
        }
        left
    }

    /// Delivers a few of the records that earlier jobs had to leave, and tells `failed` of each
    /// that stays.
    pub fn flush_some(&self, mut failed: impl FnMut(&Error)) {
        let paths = Spool::of_node(self.config).paths();
        let due = paths.iter().filter_map(|path| Entry::lock(path)).filter(Entry::is_due);
        for error in due.take(FLUSHED_BY_A_JOB).filter_map(|entry| self.deliver(entry).err()) {
            failed(&error);
            if matches!(error, Error::Outage(_)) {
                break;
            }
        }
    }

    fn deliver(&self, entry: Entry) -> Result<Pending, Error> {
        let outcome = entry.read().and_then(|pending| {
            let prefix = self.config.slurm_prefix.as_deref();
            let slurm = Installation::find(prefix, pending.slurm_conf.clone());
            self.store(&slurm, &pending, &Ended::look_up(&slurm, &pending)?)?;
            Ok(pending)
        });
        match &outcome {
            Ok(_) => entry.remove(),
            // The entry goes to the back of the queue, in case the fault is its own.
            Err(Error::Outage(_)) => entry.postpone(Duration::ZERO),
            Err(_) => entry.postpone(POSTPONEMENT),
        }
        outcome
    }

    fn store(&self, slurm: &Installation, pending: &Pending, ended: &Ended) -> Result<(), Error> {
        let update = ended.update(pending, self.config.record_format)?;
        update.map_or(Ok(()), |update| self.route.store(slurm, &update))
    }
}
