//! Sums by day and by month, kept beside the jobs, so that no page adds jobs up.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use gpuacct_views::totals::{Sum, Totals};
use jiff::civil::Date;
use rusqlite::{Connection, Result, params, params_from_iter};

use crate::cluster::HOME;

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
/// The name is the account. The second has the job's main finding, a space, and the user.
pub const ACCOUNT_FINDING: &str = "account_finding";

/// A new figure goes last, as its column does in an earlier release's file.
pub(super) const FIGURES: [(&str, Sum); 29] = [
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
    ("billing", Sum::Billing),
    ("factored_billing", Sum::FactoredBilling),
    ("factored_gpus", Sum::FactoredGpus),
    ("factored_cores", Sum::FactoredCores),
    ("credit", Sum::Credit),
    ("lacks_electricity", Sum::LacksElectricity),
    ("lacks_hardware", Sum::LacksHardware),
    ("lacks_billing", Sum::LacksBilling),
    ("unbilled", Sum::Unbilled),
    ("cpu_jobs", Sum::CpuJobs),
    ("going_on", Sum::JobsGoingOn),
    ("measured_going_on", Sum::MeasuredJobsGoingOn),
    ("cpu_going_on", Sum::CpuJobsGoingOn),
];

/// Gives the kind as the table has it for that cluster.
pub(super) fn kind_on(kind: &str, cluster: u32) -> String {
    if cluster == HOME { kind.to_owned() } else { format!("{kind}@{cluster}") }
}

pub(super) fn each_figure(write: impl Fn(&str, usize) -> String) -> String {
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
    pub cluster: u32,
    pub days: Vec<(Date, Totals)>,
    /// Each of these gets all of `days`.
    pub groups: Vec<Group>,
    pub others: Vec<(Group, Date, Totals)>,
}

impl Share {
    /// Lists its parts in the groups of that kind.
    pub(super) fn parts<'a>(
        &'a self,
        kind: &'a str,
    ) -> impl Iterator<Item = (&'a Group, Date, &'a Totals)> {
        let groups = self.groups.iter().filter(move |group| group.0 == kind);
        let whole = groups
            .flat_map(|group| self.days.iter().map(move |(day, totals)| (group, *day, totals)));
        whole.chain(
            self.others
                .iter()
                .filter(move |(group, ..)| group.0 == kind)
                .map(|(group, day, totals)| (group, *day, totals)),
        )
    }
}

/// The shares of the jobs that the index has yet to get, by their raw ids and starts. A job is never
/// both here and there, since whoever changes either holds the lock.
#[derive(Default)]
pub struct Running(RwLock<Shares>);
pub type Shares = HashMap<(i64, Option<i64>), Share>;

impl Running {
    pub(super) fn look(&self) -> RwLockReadGuard<'_, Shares> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change(&self) -> RwLockWriteGuard<'_, Shares> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Jobs' shares, added up before they are written. Each sum has the number of its parts.
#[derive(Default)]
pub struct Pending(BTreeMap<u32, HashMap<Group, Days>>);
/// Most groups have one day, and a map has room for eleven, so the sums are boxed.
type Days = BTreeMap<Date, Box<(i64, Totals)>>;

impl Pending {
    pub fn add(&mut self, share: &Share) {
        for group in &share.groups {
            share
                .days
                .iter()
                .for_each(|(day, totals)| self.add_one(share.cluster, group, *day, totals));
        }
        share
            .others
            .iter()
            .for_each(|(group, day, totals)| self.add_one(share.cluster, group, *day, totals));
    }

    fn add_one(&mut self, cluster: u32, group: &Group, day: Date, totals: &Totals) {
        let groups = self.0.entry(cluster).or_default();
        let days = match groups.get_mut(group) {
            Some(days) => days,
            None => groups.entry(group.clone()).or_default(),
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
        let groups = self
            .0
            .iter_mut()
            .flat_map(|(&cluster, groups)| groups.drain().map(move |group| (cluster, group)));
        for (cluster, ((kind, name, second), days)) in groups {
            let (kind, mut periods) = (kind_on(kind, cluster), BTreeMap::new());
            for (day, sum) in days {
                let (parts, totals) = *sum;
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
pub(super) fn periods_of(day: Date) -> [(i64, RangeInclusive<i8>); 3] {
    let (month, own) = (i64::from(day.year()) * 10_000 + i64::from(day.month()) * 100, day.day());
    let third = ((own - 1) / 10).min(2);
    let end_of_third = if third == 2 { day.days_in_month() } else { third * 10 + 10 };
    [
        (month, 1..=day.days_in_month()),
        (month + 40 + i64::from(third), third * 10 + 1..=end_of_third),
        (month + i64::from(own), own..=own),
    ]
}
