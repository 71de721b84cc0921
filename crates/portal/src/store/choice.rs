//! Reads sums: those that the index keeps, and those of the jobs that still run.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_slurm::accounts::AccountTree;
use gpuacct_views::calendar::Dates;
use gpuacct_views::groups::month_name;
use gpuacct_views::totals::{Sum, Totals};
use jiff::civil::Date;
use rusqlite::types::Value;
use rusqlite::{Connection, Result, params};
use serde_json::json;

use super::sums::{FIGURES, Running, Shares, each_figure, kind_on, periods_of};
use crate::cluster::HOME;

const AT_HOME: &[(u32, String)] = &[(HOME, String::new())];

/// Lists the fewest periods of the table that make up those days.
fn periods(dates: Dates, by_day: bool) -> Vec<i64> {
    // No job has run after today, so a period that reaches it may as well go on.
    let last = if dates.last >= jiff::Zoned::now().date() {
        dates.last.last_of_month()
    } else {
        dates.last
    };
    let longest = |day: Date| {
        let has = |number: &i8| {
            Date::new(day.year(), day.month(), *number)
                .is_ok_and(|day| (dates.first..=last).contains(&day))
        };
        let mut periods = periods_of(day).into_iter().skip(if by_day { 2 } else { 0 });
        periods.find(|(_, days)| has(days.start()) && has(days.end())).map(|(number, _)| number)
    };
    let mut periods: Vec<_> = dates.each().filter_map(longest).collect();
    periods.dedup();
    periods
}

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Day,
    Month,
    Name,
    Second,
}

#[derive(Clone, Copy)]
pub enum Names<'a> {
    All,
    One(&'a str),
    /// That account and those under it.
    Within(&'a str, &'a AccountTree),
}

/// Some of the sums of one kind.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub kind: &'a str,
    pub dates: Dates,
    pub names: Names<'a>,
    pub second: Option<&'a str>,
    /// Each has its number and its name.
    pub clusters: &'a [(u32, String)],
    /// With these, every job counts that ran in the period. Without, those count that ended in it.
    pub running: Option<&'a Running>,
}

/// A name for each key, and the sums.
pub type Row = (Vec<String>, Totals);
/// Boxes keep the map's empty places small.
type Rows = BTreeMap<Vec<String>, Box<Totals>>;

impl<'a> Choice<'a> {
    /// Chooses the home cluster's jobs that have ended.
    pub fn all(kind: &'a str, dates: Dates) -> Self {
        Self { kind, dates, names: Names::All, second: None, clusters: AT_HOME, running: None }
    }

    /// Gives the same choice for each of its clusters, with that one's name.
    pub fn each_cluster(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.clusters
            .chunks(1)
            .map(move |clusters| (clusters[0].1.as_str(), Self { clusters, ..self }))
    }

    pub fn total(self, db: &Connection) -> Result<Totals> {
        Ok(self.with_cpu_rows(db, &[])?.pop().map(|(_, totals)| totals).unwrap_or_default())
    }

    /// Adds them up by those keys. A day is such as `2026-03-14`, and a month such as `2026-03`. A row
    /// that has only jobs without GPUs is left out, unless they cost something.
    pub fn by(self, db: &Connection, keys: &[Key]) -> Result<Vec<Row>> {
        let mut rows = self.with_cpu_rows(db, keys)?;
        let is_named = keys.contains(&Key::Name) || keys.contains(&Key::Second);
        rows.retain(|(_, totals)| {
            !is_named
                || totals.jobs > 0
                || [Sum::Allocated, Sum::CpuSecs, Sum::Cost]
                    .iter()
                    .any(|&sum| totals.get(sum).is_some())
        });
        Ok(rows)
    }

    pub fn with_cpu_rows(self, db: &Connection, keys: &[Key]) -> Result<Vec<Row>> {
        let (running, mut rows) = (self.running.map(Running::look), Rows::new());
        for (number, cluster) in self.clusters {
            let names: BTreeSet<_> = match self.names {
                Names::All => BTreeSet::new(),
                Names::One(name) => [name].into(),
                Names::Within(top, tree) => {
                    let within = tree.all().filter(|&(own, name)| {
                        own == cluster && tree.is_within(cluster, name, top)
                    });
                    within.map(|(_, name)| name).chain([top]).collect()
                }
            };
            let mut read = |periods, add: fn(&mut Totals, &Totals)| {
                self.each_ended(db, *number, &names, keys, periods, |(names, totals)| {
                    add(rows.entry(names).or_default(), &totals)
                })
            };
            read(periods(self.dates, keys.contains(&Key::Day)), Totals::add)?;
            if running.is_some() {
                read(self.last_days(keys), Totals::count_those_going_on)?;
            }
            running
                .iter()
                .for_each(|shares| self.add_running(shares, *number, &names, keys, &mut rows));
        }
        Ok(rows.into_iter().map(|(names, totals)| (names, *totals)).collect())
    }

    /// Lists the last day of each row's time, as the table numbers it.
    fn last_days(self, keys: &[Key]) -> Vec<i64> {
        let ends_a_row = |day: &Date| {
            *day == self.dates.last
                || keys.contains(&Key::Day)
                || (keys.contains(&Key::Month) && *day == day.last_of_month())
        };
        self.dates.each().filter(ends_a_row).map(|day| periods_of(day)[2].0).collect()
    }

    fn each_ended(
        self,
        db: &Connection,
        cluster: u32,
        names: &BTreeSet<&str>,
        keys: &[Key],
        periods: Vec<i64>,
        mut take: impl FnMut(Row),
    ) -> Result<()> {
        let column = |key: &Key| match key {
            Key::Day => "printf('%d-%02d-%02d', period / 10000, period / 100 % 100, period % 100)",
            Key::Month => "printf('%d-%02d', period / 10000, period / 100 % 100)",
            Key::Name => "name",
            Key::Second => "second",
        };
        let columns = keys.iter().map(column).chain(["kind"]).collect::<Vec<_>>().join(", ");
        let named = if names.is_empty() {
            "?3 = '[]'"
        } else {
            "name IN (SELECT value FROM json_each(?3))"
        };
        let mut query = db.prepare_cached(&format!(
            "SELECT sum(jobs), sum(measured_jobs), {}, {columns} FROM sums
             WHERE kind = ?1 AND period IN (SELECT value FROM json_each(?2)) AND {named}
               AND (?4 IS NULL OR second = ?4) GROUP BY {columns}",
            each_figure(|name, _| format!("sum({name})")),
        ))?;
        let second = Value::from(self.second.map(str::to_owned));
        let mut rows = query.query_map(
            params![kind_on(self.kind, cluster), json!(periods), json!(names), second],
            |row| {
                let mut totals = Totals::default();
                (totals.jobs, totals.measured_jobs) = (row.get(0)?, row.get(1)?);
                for (place, (_, sum)) in (2..).zip(FIGURES) {
                    totals.set(sum, row.get(place)?);
                }
                let names = (2 + FIGURES.len()..).take(keys.len()).map(|place| row.get(place));
                Ok((names.collect::<Result<_>>()?, totals))
            },
        )?;
        rows.try_for_each(|row| row.map(&mut take))
    }

    fn add_running(
        self,
        shares: &Shares,
        cluster: u32,
        names: &BTreeSet<&str>,
        keys: &[Key],
        rows: &mut Rows,
    ) {
        for share in shares.values().filter(|share| share.cluster == cluster) {
            let mut own = Rows::new();
            for ((_, name, second), day, totals) in share.parts(self.kind) {
                let is_named = (names.is_empty() || names.contains(name.as_str()))
                    && self.second.is_none_or(|own| own == second);
                let value = |key: &Key| match key {
                    Key::Day => day.to_string(),
                    Key::Month => month_name(day),
                    Key::Name => name.clone(),
                    Key::Second => second.clone(),
                };
                if is_named && (self.dates.first..=self.dates.last).contains(&day) {
                    own.entry(keys.iter().map(value).collect()).or_default().add(totals);
                }
            }
            for (names, mut totals) in own {
                // It counts once, however many of its days the row has.
                totals.jobs = (totals.jobs + totals.count(Sum::JobsGoingOn)).min(1);
                totals.set(Sum::CpuJobs, Some(1.0 - totals.jobs as f64));
                totals.set(Sum::JobsToCome, Some(totals.jobs as f64));
                rows.entry(names).or_default().add(&totals);
            }
        }
    }
}
