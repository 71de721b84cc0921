//! Asks sacct for ended jobs, and hands them on in batches.

use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use gpuacct_record::{Job, State};
use gpuacct_slurm::listing::{self, Query};
use gpuacct_slurm::sdiag;
use rusqlite::Connection;

use super::slices::{Progress, Slice};
use super::{accounts, suspensions};
use crate::cluster::HOME;
use crate::error::Error;
use crate::portal::Portal;
use crate::site::now;
use crate::store::stored::Stored;
use crate::store::{job_index, retention};

const SDIAG_LIMIT: Duration = Duration::from_secs(20);
/// A busy slurmctld may never be seen with nothing to hand over.
const LONGEST_HANDOVER_SECS: i64 = 600;
const BATCH: usize = 1500;
const AWAITED_IN_A_ROUND: usize = 500;

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[derive(Default)]
pub struct Batch<Jobs = Vec<Stored>> {
    pub jobs: Jobs,
    /// It is given with a slice's last jobs.
    pub progress: Option<Progress>,
    /// These jobs' records were asked for.
    pub asked: Vec<i64>,
}

pub struct Lister {
    index: Connection,
    batches: SyncSender<Result<Batch, String>>,
    progress: Progress,
    answering_since: Option<i64>,
    /// In the last round, slurmctld held nothing back from slurmdbd.
    is_handed_over: bool,
}

pub fn earliest(portal: &Portal) -> i64 {
    let settings = &portal.site.config().portal;
    let kept = retention::oldest_kept(settings, now(), &portal.site.zone)
        .max(portal.history.get().removed_before);
    now().saturating_sub_unsigned(settings.history_days * 86_400).max(kept.unwrap_or(0))
}

/// Another cluster that doesn't answer has a notice of its own.
fn holds_nothing_back(portal: &Portal) -> bool {
    portal.clusters().iter().all(|cluster| {
        let held = sdiag::held_for_slurmdbd(cluster.slurm(&portal.site, "sdiag"), SDIAG_LIMIT);
        held.map_or(cluster.number != HOME, |messages| messages == 0)
    })
}

impl Lister {
    pub fn new(portal: &Portal, batches: SyncSender<Result<Batch, String>>) -> Result<Self, Error> {
        let index = portal.readers()?.index;
        let progress = job_index::mark(&index, "progress")?.unwrap_or_else(|| {
            portal.history.forget();
            Progress::new(now(), portal.site.refresh().as_secs() as i64)
        });
        Ok(Self { index, batches, progress, answering_since: None, is_handed_over: false })
    }

    /// A question that keeps failing must not hold up the others.
    pub fn round(&mut self, portal: &Portal) {
        // A history that was read before the portal knew itself an operator is read again.
        while portal.roles.age().is_unasked() {
            std::thread::sleep(Duration::from_millis(20));
        }
        let started = Instant::now();
        let outcome = self.read_news(portal).inspect_err(|_| self.note_outage(portal));
        let outcome = outcome
            .and_then(|()| self.read_awaited(portal).and(self.read_history(portal, started)));
        if let Err(error) = outcome {
            let _ = self.batches.send(Err(error.to_string()));
        }
    }

    fn note_outage(&mut self, portal: &Portal) {
        (self.answering_since, self.is_handed_over) = (None, false);
        self.progress.note_outage(portal.site.refresh().as_secs() as i64);
    }

    fn read_news(&mut self, portal: &Portal) -> Outcome {
        let (now, round_secs) = (now(), portal.site.refresh().as_secs() as i64);
        self.progress.note_scope(portal.scope(), now);
        self.progress.note_clusters(
            portal.clusters().iter().filter_map(|cluster| cluster.other_name.clone()).collect(),
            now,
        );
        if portal.usage_factors.age().as_of.is_none() {
            accounts::usage_factors(portal);
        }
        if portal.is_operator() {
            self.progress.note_operator(now);
        }
        if std::mem::take(&mut self.is_handed_over) {
            self.progress.note_handover(now);
        } else if now - self.progress.newest() > portal.site.late_secs() as i64 {
            // The portal was away, and slurmdbd may have been too.
            self.note_outage(portal);
        }
        let since = *self.answering_since.get_or_insert(now);
        while let Some(slice) = self.progress.next_news(now, round_secs, since) {
            self.read_slice(portal, slice)?;
        }
        // slurmdbd may put off its commit, so what it has just got is read in the next round.
        self.is_handed_over = self.progress.awaits_handover()
            && (self.answering_since.is_some_and(|since| now - since > LONGEST_HANDOVER_SECS)
                || holds_nothing_back(portal));
        Ok(())
    }

    fn read_awaited(&self, portal: &Portal) -> Outcome {
        let (asked, jobs): (Vec<_>, _) =
            job_index::awaited(&self.index, now(), AWAITED_IN_A_ROUND)?.into_iter().unzip();
        if !asked.is_empty() {
            let (jobs, _) =
                self.list(portal, Query { jobs, all_users: true, ..Query::default() })?;
            self.batches.send(Ok(Batch { jobs, asked, progress: None }))?;
        }
        Ok(())
    }

    fn read_history(&mut self, portal: &Portal, started: Instant) -> Outcome {
        while let Some(slice) = self.progress.next_history(earliest(portal)) {
            self.read_slice(portal, slice)?;
            if started.elapsed() >= portal.site.refresh() {
                break;
            }
        }
        Ok(())
    }

    fn read_slice(&mut self, portal: &Portal, slice: Slice) -> Outcome {
        let (asked, listed) =
            (now(), self.list(portal, Query::ended_between(slice.start, slice.end)));
        let (jobs, rows) = listed.inspect_err(|_| self.progress.failed())?;
        // sacct may have waited out an outage. An earlier time may simply have many jobs.
        if slice.end >= asked - 1 && now() - asked > portal.site.late_secs() as i64 {
            self.note_outage(portal);
        }
        self.progress.done(slice, rows);
        Ok(self.batches.send(Ok(Batch {
            jobs,
            progress: Some(self.progress.clone()),
            asked: Vec::new(),
        }))?)
    }

    /// Sends full batches on, and gives the remaining jobs and the number of all.
    fn list(
        &self,
        portal: &Portal,
        query: Query,
    ) -> Result<(Vec<Stored>, usize), gpuacct_slurm::Error> {
        let (site, clusters) = (&portal.site, portal.clusters());
        let (mut jobs, mut suspended, mut rows) = (Vec::new(), Vec::new(), 0);
        let mut take = |job: Job| {
            rows += 1;
            let other =
                clusters.iter().find(|cluster| cluster.other_name.as_ref() == Some(&job.cluster));
            let counts = job.end.is_some() && !(job.is(State::Resizing) && job.start >= job.end);
            let stored = counts.then(|| Stored {
                cluster: other.map_or(HOME, |other| other.number),
                ..job.into()
            });
            match stored {
                Some(stored) if suspensions::months_of(&stored.job, &site.zone).len() > 1 => {
                    suspended.push(stored)
                }
                stored => jobs.extend(stored),
            }
            if jobs.len() == BATCH {
                let _ = self
                    .batches
                    .send(Ok(Batch { jobs: std::mem::take(&mut jobs), ..Batch::default() }));
            }
        };
        let others = Some(self.progress.clusters()).filter(|others| !others.is_empty());
        let of_others = others.map(|others| Query { clusters: others.to_vec(), ..query.clone() });
        for query in [query]
            .into_iter()
            .chain(of_others)
            .flat_map(|query| self.progress.scope().narrow(query))
        {
            let mut sacct = site.slurm("sacct");
            sacct.arg("--local");
            listing::list(sacct, &query, Some(site.config().deadlines.listing), &mut take)?;
        }
        suspensions::ask_for_months(site, &mut suspended)?;
        jobs.extend(suspended);
        Ok((jobs, rows))
    }
}
