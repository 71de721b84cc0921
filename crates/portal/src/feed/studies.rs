//! Runs the command's own views over the last weeks' jobs, so that no visitor waits for that.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpuacct_record::Period;
use gpuacct_views::calendar::Dates;
use gpuacct_views::demand::Demand;
use gpuacct_views::table::Table;
use gpuacct_views::totals::{Sum, Totals};
use jiff::civil::Date;
use nix::time::ClockId;
use rusqlite::{Connection, Result};

use super::last_day::{self, LastDay};
use super::study::{Study, demand_of};
use crate::portal::{Portal, Readers};
use crate::site::now;
use crate::store::choice::{Choice, Key};
use crate::store::job_index;
use crate::store::stored::{Stored, first_key_at};
use crate::store::sums;

pub const STUDIED_DAYS: i64 = 30;
/// The public view leaves out a day on which fewer users ran jobs.
pub const FEWEST_USERS: usize = 5;
/// It also leaves out one on which a single user had more than this share of the GPU time.
const MOST_OF_ONE_USER: f64 = 0.8;
/// After a pass, the thread rests for this many times as long as it has computed.
const REST: u32 = 30;
const READ_AT_ONCE: i64 = 200;

pub struct Feed {
    index: Connection,
    queue: Connection,
    /// The index's changes, the hour and the clusters' facts when the last pass was made.
    studied: Option<(u64, i64, usize)>,
    rests_until: Instant,
    last_day_rests_until: Instant,
    published: Option<Date>,
}

impl Feed {
    pub fn new(Readers { index, queue, .. }: Readers) -> Self {
        Self {
            index,
            queue,
            studied: None,
            rests_until: Instant::now(),
            last_day_rests_until: Instant::now(),
            published: None,
        }
    }

    pub fn round(&mut self, portal: &Portal) {
        let clusters = portal.clusters();
        let ages = clusters.iter().flat_map(|cluster| {
            [cluster.rules.age(), cluster.nodes.age(), cluster.events.age(), cluster.queue.age()]
        });
        let state = (
            portal.changes.load(Ordering::Relaxed),
            now() / 3600,
            ages.filter(|age| age.as_of.is_some()).count(),
        );
        let today = portal.site.today();
        // The public view changes once a day. Otherwise it would show each job as it ended.
        if self.published != Some(today) && portal.history.get().is_whole {
            let days = public_days(&self.index, public_dates(portal));
            self.published = days.is_ok().then_some(today);
            portal.public_days.learn(days);
        }
        if Instant::now() >= self.last_day_rests_until {
            let before = own_cpu_time();
            if let Err(error) = self.study_the_last_day(portal) {
                clusters.iter().for_each(|cluster| cluster.last_day.learn(Err(&error)));
            }
            self.last_day_rests_until =
                Instant::now() + own_cpu_time().saturating_sub(before) * REST;
        }
        let is_due = Instant::now() >= self.rests_until && self.studied != Some(state);
        if is_due && !is_still_reading_the_month(portal) {
            let (before, outcome) = (own_cpu_time(), self.study(portal));
            self.studied = outcome.is_ok().then_some(state);
            self.rests_until = Instant::now() + own_cpu_time().saturating_sub(before) * REST;
            if let Err(error) = outcome {
                portal.studies.learn(Err(format!("can't read the index: {error}")));
            }
        }
    }

    fn study(&self, portal: &Portal) -> Result<()> {
        let (site, clusters) = (&portal.site, portal.clusters());
        let (config, dates) = (site.config(), Dates::up_to(site.today(), STUDIED_DAYS));
        let period = Period { end: now(), ..dates.period(&site.zone) };
        let start = || Study::new(&config, &site.zone);
        let mut each: BTreeMap<_, _> =
            clusters.iter().map(|cluster| (cluster.number, (start(), Demand::default()))).collect();
        let mut all = (clusters.len() > 1).then(start);
        let mut add = |stored: &Stored| {
            let Some((own, demand)) = each.get_mut(&stored.cluster) else { return };
            let mut job = stored.judge(&config);
            if stored.queue.is_none() && !job.is_earlier_size() {
                all.iter_mut().chain([own]).for_each(|study| study.add(&job, stored.key()));
            }
            job.has_earlier_sizes_apart = true;
            demand.add(&job, &config.advice);
        };
        self.each_job_since(period.start, &mut add)?;
        self.each_queued(false, |mut stored| {
            job_index::cut_to_last_size(&self.index, &mut stored).map(|()| add(&stored))
        })?;
        // A time that the index lacks would pass for one without jobs.
        let known = Period { start: period.start.max(portal.history.get().oldest), ..period };
        let mut all_demand = Table::default();
        for cluster in &clusters {
            let (study, demand) = each.remove(&cluster.number).expect("each cluster has one");
            let own = demand_of(cluster, &demand, known);
            let notes =
                own.notes.iter().map(|note| format!("{}: {note}", cluster.name())).collect();
            all_demand.append(Table { notes, ..own.clone() });
            cluster.studies.learn(Ok::<_, String>(study.finish(period, own)));
        }
        all_demand.show_several_clusters();
        portal.studies.learn(Ok::<_, String>(
            all.map(|all| all.finish(period, all_demand)).unwrap_or_default(),
        ));
        Ok(())
    }

    /// Hours that the portal has yet to read would pass for hours without jobs, so it waits for them.
    fn study_the_last_day(&self, portal: &Portal) -> Result<()> {
        let (period, config, reach) =
            (last_day::period_up_to(now()), portal.site.config(), portal.history.get());
        let mut clusters = portal.clusters();
        clusters.retain(|cluster| cluster.queue.age().as_of.is_some());
        if !reach.is_whole && !(1..=period.start).contains(&reach.oldest) {
            return Ok(());
        }
        let mut each: BTreeMap<_, _> =
            clusters.iter().map(|cluster| (cluster.number, LastDay::of(period))).collect();
        let mut add = |stored: &Stored| {
            each.get_mut(&stored.cluster)
                .into_iter()
                .for_each(|day| day.add(&stored.judge(&config)))
        };
        self.each_job_since(period.start, &mut add)?;
        self.each_queued(true, |stored| {
            add(&stored);
            Ok(())
        })?;
        for cluster in clusters {
            let day = each.remove(&cluster.number).expect("each cluster has one");
            cluster.last_day.learn(Ok::<_, String>(day.table(&cluster.nodes.get())));
        }
        Ok(())
    }

    /// Goes through the queue's jobs that the index has yet to get.
    fn each_queued(
        &self,
        only_started: bool,
        mut take: impl FnMut(Stored) -> Result<()>,
    ) -> Result<()> {
        let mut read = self.queue.prepare(
            "SELECT packed FROM jobs JOIN stored USING (key) WHERE start NOTNULL OR NOT ?",
        )?;
        read.query_map([only_started], |row| row.get(0))?.try_for_each(|stored| {
            let stored = stored?;
            if job_index::has_ended(&self.index, &stored)? { Ok(()) } else { take(stored) }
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

/// The day on which the index begins may lack its first hours.
pub fn public_dates(portal: &Portal) -> Dates {
    let (today, before) =
        (portal.site.today(), portal.site.day_of(portal.history.get().oldest - 1));
    let dates = Dates::up_to(today.yesterday().unwrap_or(today), STUDIED_DAYS);
    Dates { first: dates.first.max(before.tomorrow().unwrap_or(before)), ..dates }
}

fn public_days(index: &Connection, dates: Dates) -> Result<Vec<(Vec<String>, Totals)>> {
    let mut days = BTreeMap::<_, (usize, f64, Totals)>::new();
    for (mut keys, own) in Choice::all(sums::USER, dates).by(index, &[Key::Day, Key::Name])? {
        if own.get(Sum::Allocated).is_none() {
            continue;
        }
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
