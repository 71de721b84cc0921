//! Sums by day and by month, kept beside the jobs, so that no page adds jobs up.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use gpuacct_views::calendar::Dates;
use gpuacct_views::totals::{Sum, Totals};
use jiff::civil::Date;
use rusqlite::types::Value;
use rusqlite::{Connection, Result, params, params_from_iter};
use serde_json::json;

/// A sum has a kind, a name, and for some kinds a second name.
pub type Group = (&'static str, String, String);
pub const USER: &str = "user";
pub const NODE: &str = "node";
/// The second name is the user.
pub const ACCOUNT: &str = "account";
/// The second name is the GPUs' type.
pub const PARTITION: &str = "partition";
/// The names are the user, and the job's main finding.
pub const FINDING: &str = "finding";

/// A new figure goes last, as its column does in an earlier release's file.
const FIGURES: [(&str, Sum); 16] = [
    ("allocated", Sum::Allocated),
    ("measured", Sum::Measured),
    ("busy", Sum::Busy),
    ("waiting", Sum::Waiting),
    ("wasted", Sum::Wasted),
    ("cpu", Sum::CpuSecs),
    ("kwh", Sum::Kwh),
    ("co2", Sum::Co2Grams),
    ("cost", Sum::Cost),
    ("wasted_cost", Sum::WastedCost),
    ("saved", Sum::Saved),
    ("working", Sum::Working),
    ("idle", Sum::Idle),
    ("site", Sum::Site),
    ("fault", Sum::Fault),
    ("unmeasured", Sum::Unmeasured),
];

fn each_figure(write: impl Fn(&str, usize) -> String) -> String {
    let each = FIGURES.iter().zip(8..).map(|((name, _), parameter)| write(name, parameter));
    each.collect::<Vec<_>>().join(", ")
}

/// A period is a day such as 20260314, a month such as 20260300, or its first third, 20260340.
/// `parts` counts the shares that are in a row.
pub fn schema() -> String {
    format!(
        "CREATE TABLE IF NOT EXISTS sums (kind TEXT, period INT, name TEXT, second TEXT, parts INT,
           jobs INT, measured_jobs INT, {}, PRIMARY KEY (kind, period, name, second)) WITHOUT ROWID;",
        each_figure(|name, _| format!("{name} REAL"))
    )
}

/// An earlier release's file lacks some figures. They are unknown until its jobs are judged anew.
pub fn add_missing_figures(db: &Connection) -> Result<()> {
    let count = "SELECT count(*) - 7 FROM pragma_table_info('sums')";
    let mut missing = FIGURES.iter().skip(db.query_row(count, [], |row| row.get(0))?);
    missing.try_for_each(|(name, _)| db.execute_batch(&format!("ALTER TABLE sums ADD {name} REAL")))
}

static ADD: LazyLock<String> = LazyLock::new(|| {
    format!(
        "INSERT INTO sums VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, {}) ON CONFLICT DO UPDATE
         SET parts = parts + ?5, jobs = jobs + ?6, measured_jobs = measured_jobs + ?7, {}",
        each_figure(|_, n| format!("?{n}")),
        each_figure(|name, n| format!("{name} = coalesce({name} + ?{n}, {name}, ?{n})")),
    )
});

/// A figure with nothing left becomes unknown, since no other job may have known it.
static TAKE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "UPDATE sums SET parts = parts - ?5, jobs = jobs - ?6, measured_jobs = measured_jobs - ?7, {}
         WHERE kind = ?1 AND period = ?2 AND name = ?3 AND second = ?4",
        each_figure(|name, n| format!(
            "{name} = CASE WHEN ?{n} IS NULL THEN {name} WHEN {name} - ?{n} > 1e-6 THEN {name} - ?{n} END"
        )),
    )
});

/// What one job adds.
#[derive(Default)]
pub struct Share {
    pub days: Vec<(Date, Totals)>,
    /// Each of these gets all of `days`.
    pub groups: Vec<Group>,
    pub nodes: Vec<(Group, Date, Totals)>,
}

/// Jobs' shares, added up before they are written. Each sum has the number of its parts.
#[derive(Default)]
pub struct Pending(HashMap<Group, BTreeMap<Date, (i64, Totals)>>);

impl Pending {
    pub fn add(&mut self, share: &Share) {
        for group in &share.groups {
            share.days.iter().for_each(|(day, totals)| self.add_one(group, *day, totals));
        }
        share.nodes.iter().for_each(|(group, day, totals)| self.add_one(group, *day, totals));
    }

    fn add_one(&mut self, group: &Group, day: Date, totals: &Totals) {
        let days = match self.0.get_mut(group) {
            Some(days) => days,
            None => self.0.entry(group.clone()).or_default(),
        };
        add_parts(days.entry(day).or_default(), 1, totals);
    }

    pub fn put_in(&mut self, db: &Connection) -> Result<()> {
        self.write(db, &ADD, false)
    }

    pub fn take_out(&mut self, db: &Connection) -> Result<()> {
        self.write(db, &TAKE, true)
    }

    fn write(&mut self, db: &Connection, sql: &str, may_empty_rows: bool) -> Result<()> {
        let mut write = db.prepare_cached(sql)?;
        let mut drop_empty = db.prepare_cached(
            "DELETE FROM sums WHERE kind = ? AND period = ? AND name = ? AND second = ? AND parts <= 0",
        )?;
        for ((kind, name, second), days) in self.0.drain() {
            let mut periods = BTreeMap::new();
            for (day, (parts, totals)) in days {
                for (period, _) in periods_of(day) {
                    add_parts(periods.entry(period).or_default(), parts, &totals);
                }
            }
            for (period, (parts, totals)) in periods {
                let (key, figures) =
                    (params![kind, period, name, second], FIGURES.map(|(_, sum)| totals.get(sum)));
                let counts = params![parts, totals.jobs, totals.measured_jobs];
                let figures = figures.iter().map(|figure| figure as &dyn rusqlite::ToSql);
                write
                    .execute(params_from_iter(key.iter().chain(counts).copied().chain(figures)))?;
                if may_empty_rows {
                    drop_empty.execute(key)?;
                }
            }
        }
        Ok(())
    }
}

fn add_parts(sum: &mut (i64, Totals), parts: i64, totals: &Totals) {
    sum.0 += parts;
    sum.1.add(totals);
}

/// Gives the numbers and the days of the month, the third of it and the day. With the thirds, any
/// period needs few rows.
fn periods_of(day: Date) -> [(i64, RangeInclusive<i8>); 3] {
    let (month, own) = (i64::from(day.year()) * 10_000 + i64::from(day.month()) * 100, day.day());
    let third = ((own - 1) / 10).min(2);
    let end_of_third = if third == 2 { day.days_in_month() } else { third * 10 + 10 };
    [
        (month, 1..=day.days_in_month()),
        (month + 40 + i64::from(third), third * 10 + 1..=end_of_third),
        (month + i64::from(own), own..=own),
    ]
}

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

/// Some of the sums of one kind.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub kind: &'a str,
    pub dates: Dates,
    /// An empty list means all.
    pub names: &'a [String],
    pub second: Option<&'a str>,
}

impl<'a> Choice<'a> {
    pub fn all(kind: &'a str, dates: Dates) -> Self {
        Self { kind, dates, names: &[], second: None }
    }

    pub fn total(self, db: &Connection) -> Result<Totals> {
        Ok(self.by(db, &[])?.pop().map(|(_, totals)| totals).unwrap_or_default())
    }

    /// Adds them up by those keys. A day is such as `2026-03-14`, and a month such as `2026-03`.
    pub fn by(self, db: &Connection, keys: &[Key]) -> Result<Vec<(Vec<String>, Totals)>> {
        let column = |key: &Key| match key {
            Key::Day => "printf('%d-%02d-%02d', period / 10000, period / 100 % 100, period % 100)",
            Key::Month => "printf('%d-%02d', period / 10000, period / 100 % 100)",
            Key::Name => "name",
            Key::Second => "second",
        };
        let columns = keys.iter().map(column).chain(["kind"]).collect::<Vec<_>>().join(", ");
        let names = if self.names.is_empty() {
            "?3 = '[]'"
        } else {
            "name IN (SELECT value FROM json_each(?3))"
        };
        let mut query = db.prepare_cached(&format!(
            "SELECT sum(jobs), sum(measured_jobs), {}, {columns} FROM sums
             WHERE kind = ?1 AND period IN (SELECT value FROM json_each(?2)) AND {names}
               AND (?4 IS NULL OR second = ?4) GROUP BY {columns}",
            each_figure(|name, _| format!("sum({name})")),
        ))?;
        let periods = json!(periods(self.dates, keys.contains(&Key::Day)));
        let second = Value::from(self.second.map(str::to_owned));
        let rows =
            query.query_map(params![self.kind, periods, json!(self.names), second], |row| {
                let mut totals = Totals::default();
                (totals.jobs, totals.measured_jobs) = (row.get(0)?, row.get(1)?);
                for (place, (_, sum)) in (2..).zip(FIGURES) {
                    totals.set(sum, row.get(place)?);
                }
                let names = (2 + FIGURES.len()..).take(keys.len()).map(|place| row.get(place));
                Ok((names.collect::<Result<_>>()?, totals))
            })?;
        rows.collect()
    }
}
