//! Runs the command's own views over the last weeks' jobs, so that no visitor waits for that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpuacct_record::Period;
use gpuacct_views::calendar::Dates;
use gpuacct_views::faults::Faults;
use gpuacct_views::interventions::Interventions;
use gpuacct_views::mig::{self, SmallJobs};
use gpuacct_views::summary::Summary;
use gpuacct_views::suspects::Suspects;
use gpuacct_views::totals::{Sum, Totals};
use jiff::civil::Date;
use nix::time::ClockId;
use rusqlite::{Connection, Result};

use crate::portal::{Portal, Studies};
use crate::site::now;
use crate::store::entry::fits_mig;
use crate::store::stored::{Stored, first_key_at};
use crate::store::sums::{self, Choice, Key};

pub const STUDIED_DAYS: i64 = 30;
/// The public view leaves out a day on which fewer users ran jobs.
pub const FEWEST_USERS: usize = 5;
/// It also leaves out one on which a single user had more than this share of the GPU time.
const MOST_OF_ONE_USER: f64 = 0.8;
/// After a pass, the thread rests for this many times as long as it has computed.
const REST: u32 = 30;
const READ_AT_ONCE: i64 = 200;
const MOST_FAULTS: usize = 500;
const MOST_MIG_CANDIDATES: usize = 25;

pub struct Feed {
    index: Connection,
    studied: Option<(u64, Date)>,
    rests_until: Instant,
    published: Option<Date>,
}

impl Feed {
    pub fn new(index: Connection) -> Self {
        Self { index, studied: None, rests_until: Instant::now(), published: None }
    }

    pub fn round(&mut self, portal: &Portal) {
        let state = (portal.changes.load(Ordering::Relaxed), portal.site.today());
        // The public view changes once a day. Otherwise it would show each job as it ended.
        if self.published != Some(state.1) && portal.history.get().is_whole {
            let days = public_days(&self.index, state.1);
            self.published = days.is_ok().then_some(state.1);
            portal.public_days.learn(days);
        }
        let is_due = Instant::now() >= self.rests_until && self.studied != Some(state);
        if is_due && !is_still_reading_the_month(portal) {
            let (before, outcome) = (own_cpu_time(), self.study(portal));
            self.studied = outcome.is_ok().then_some(state);
            self.rests_until = Instant::now() + own_cpu_time().saturating_sub(before) * REST;
            portal.studies.learn(outcome.map_err(|error| format!("can't read the index: {error}")));
        }
    }

    fn study(&self, Portal { site, .. }: &Portal) -> Result<Studies> {
        let (config, dates) = (site.config(), Dates::up_to(site.today(), STUDIED_DAYS));
        let period = Period { end: now(), ..dates.period(&site.zone) };
        let (mut suspects, mut faults) = (Suspects::default(), Faults::new(false));
        let (mut small_jobs, mut interventions) =
            (SmallJobs::new(&config.advice), Interventions::default());
        let mut summary = Summary::new(site.zone.clone());
        let mut mig_candidates = BTreeSet::new();
        self.each_job_since(period.start, |stored| {
            let job = stored.judge(&config);
            suspects.add(&job);
            faults.add(&job);
            small_jobs.add(&job);
            interventions.add(&job);
            summary.add(&job, &config.advice);
            mig_candidates.extend(fits_mig(&job, &config).then(|| (job.time.wasted, stored.key())));
            if mig_candidates.len() > MOST_MIG_CANDIDATES {
                mig_candidates.pop_first();
            }
        })?;
        let (plans, mut all_faults) = (small_jobs.plans(period, false), faults.table());
        all_faults.keep_first(MOST_FAULTS, 0);
        Ok(Studies {
            suspects: suspects.table(),
            faults: all_faults,
            faults_by_node: faults.totals_by_node(),
            mig_profiles: summary.mig_profiles(),
            mig_plans: mig::table(&plans),
            mig_advice: plans.iter().flat_map(mig::Plan::lines).collect(),
            mig_candidates: mig_candidates.into_iter().rev().map(|(_, key)| key).collect(),
            interventions: interventions.lines(),
        })
    }

    /// One long read would keep SQLite from emptying its log for as long as it lasts.
    fn each_job_since(&self, start: i64, mut take: impl FnMut(&Stored)) -> Result<()> {
        let mut read = self
            .index
            .prepare("SELECT key, packed FROM stored WHERE key >= ? ORDER BY key LIMIT ?")?;
        let mut next_key = first_key_at(start);
        loop {
            let rows = read.query_map([next_key, READ_AT_ONCE], |row| row.try_into())?;
            let jobs: Vec<(i64, Stored)> = rows.collect::<Result<_>>()?;
            let Some((last_key, _)) = jobs.last() else { return Ok(()) };
            next_key = last_key + 1;
            jobs.iter().for_each(|(_, stored)| take(stored));
        }
    }
}

/// A pass over a part of the month would mislead, and would slow the reading down.
fn is_still_reading_the_month(portal: &Portal) -> bool {
    let reach = portal.history.get();
    let has_month = reach.is_whole || (1..now() - STUDIED_DAYS * 86_400).contains(&reach.oldest);
    !has_month && portal.history.age().failure.is_none()
}

fn own_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

fn public_days(index: &Connection, today: Date) -> Result<Vec<(Vec<String>, Totals)>> {
    let dates = Dates::up_to(today.yesterday().unwrap_or(today), STUDIED_DAYS);
    let mut days = BTreeMap::<_, (usize, f64, Totals)>::new();
    for (mut keys, own) in Choice::all(sums::USER, dates).by(index, &[Key::Day, Key::Name])? {
        keys.truncate(1);
        let (users, most, all) = days.entry(keys).or_default();
        (*users, *most) = (*users + 1, most.max(own.get(Sum::Allocated).unwrap_or(0.0)));
        all.add(&own);
    }
    days.retain(|_, (users, most, all)| {
        *users >= FEWEST_USERS
            && all.get(Sum::Allocated).is_some_and(|all| *most <= all * MOST_OF_ONE_USER)
    });
    Ok(days.into_iter().map(|(day, (.., totals))| (day, totals)).collect())
}
