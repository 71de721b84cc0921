//! How much of a grant is used, and when it will run out.

use gpuacct_advice::format::figure;
use gpuacct_record::Period;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::grant::{Grant, PACE_DAYS, Source};
use crate::calendar::day_of;
use crate::table::{Cell, DATA_ONLY, Field, Table};
use crate::totals::Totals;

/// A smaller difference from Slurm's count is the lag of its last calculation.
const SAME_WITHIN: f64 = 0.01;

#[derive(Clone)]
pub struct Balance {
    pub grant: Grant,
    used: Option<f64>,
    /// The day from which all jobs are known, if the grant began before it.
    known_from: Option<Date>,
    /// The last day that is counted.
    as_of: Option<Date>,
    runs_out: Option<Date>,
    is_over: bool,
    is_in_use: bool,
    is_used_up: bool,
    /// slurmctld starts no more of its jobs.
    is_stopped: bool,
    is_hidden: bool,
}

impl Balance {
    /// `used` has the jobs of the two times that [`Grant::counted_until`] gives. Jobs that ended
    /// before `known_from` may be missing.
    pub fn of(
        grant: Grant,
        until: i64,
        [all, recent]: &[Totals; 2],
        known_from: i64,
        zone: &TimeZone,
    ) -> Self {
        let [counted, paced] = grant.counted_until(until, zone);
        let paced = Period { start: paced.start.max(known_from), ..paced };
        let (used, recent) =
            (grant.hours_of(all), grant.hours_of(recent).filter(|&hours| hours > 0.0));
        let secs_left = used
            .zip(recent)
            .map(|(used, recent)| (grant.hours - used) / recent * paced.secs() as f64);
        let runs_out =
            secs_left.filter(|&secs| secs > 0.0).map(|secs| until.saturating_add(secs as i64));
        let end = grant.period(zone).end;
        Self {
            used,
            known_from: day_of(known_from, zone).filter(|_| counted.start < known_from),
            as_of: day_of(counted.end - 1, zone),
            runs_out: runs_out.filter(|&time| time < end).and_then(|time| day_of(time, zone)),
            is_over: end <= until,
            is_in_use: recent.is_some(),
            is_used_up: used >= Some(grant.hours),
            is_stopped: by_slurm(&grant) >= Some(grant.hours),
            is_hidden: false,
            grant,
        }
    }

    /// Leaves only what somebody may know who can't see all its jobs: its size, and whether it is used up.
    pub fn hide_its_use(&mut self) {
        (self.used, self.runs_out, self.known_from, self.is_hidden) = (None, None, None, true);
        if let Source::Slurm { counted, .. } = &mut self.grant.source {
            *counted = None;
        }
    }

    fn left(&self) -> Option<f64> {
        Some((self.grant.hours - self.used?).max(0.0))
    }

    /// Tells it to somebody who asks about that account, which may lie under the grant's own.
    pub fn in_words(&self, account: &str) -> String {
        let Grant { hours, first, last, .. } = self.grant;
        let kind = if self.grant.source == Source::File { "Grant" } else { "Slurm's limit" };
        let cluster =
            self.grant.cluster.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
        let above = if self.grant.account == account {
            String::new()
        } else {
            format!(", which includes {account}")
        };
        let days = [("from", first), ("to", last)]
            .map(|(word, day)| day.map(|day| format!(" {word} {day}")).unwrap_or_default());
        let granted = format!(
            "{kind} of {}{cluster}{above}: {} {}{}.",
            self.grant.account,
            figure(hours),
            self.grant.unit(),
            days.concat()
        );
        [
            Some(granted),
            Some(self.use_in_words()),
            self.outlook(),
            self.slurm_in_words(),
            self.is_stopped.then(|| {
                "Slurm has reached the limit, and starts no more of these jobs.".to_owned()
            }),
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
    }

    fn use_in_words(&self) -> String {
        let Some(((used, left), day)) = self.used.zip(self.left()).zip(self.as_of) else {
            return match self.grant.source {
                _ if self.is_hidden => "Only its coordinators and staff can see its use.",
                Source::Slurm { rules: None, .. } => {
                    "Its use is unknown, since slurmctld did not say when it resets usage."
                }
                _ => "Its use is unknown, since gpuacct can't count that for these jobs.",
            }
            .to_owned();
        };
        let (used, left) = (figure(used), figure(left));
        match self.known_from {
            Some(known) => format!(
                "By {day}, at least {used} were used and at most {left} left, since jobs from before {known} are unknown."
            ),
            None => format!("By {day}, {used} were used and {left} left."),
        }
    }

    fn outlook(&self) -> Option<String> {
        let pace = format!("At the pace of the last {PACE_DAYS} days");
        Some(match (self.runs_out, self.grant.last) {
            _ if self.is_used_up => "It is used up.".to_owned(),
            _ if self.is_over || self.used.is_none() => return None,
            (Some(day), _) => format!("{pace}, it runs out by {day}."),
            _ if self.known_from.is_some() || !self.is_in_use => return None,
            (None, last) => format!("{pace}, it lasts until {}.", last?),
        })
    }

    fn slurm_in_words(&self) -> Option<String> {
        let Source::Slurm { rules, counted } = &self.grant.source else { return None };
        if rules.as_ref().is_some_and(|rules| !rules.enforces_limits) {
            return Some("Slurm itself neither counts nor enforces it, since that takes AccountingStorageEnforce=limits and priority/multifactor.".to_owned());
        }
        let counted = (*counted)?;

        let is_same =
            self.used.is_some_and(|used| (used - counted).abs() <= SAME_WITHIN * used.max(1.0));
        let why = if rules.as_ref().is_some_and(|rules| rules.decays) {
            "lets past use decay"
        } else {
            "counts from its own last reset until now"
        };
        (!is_same).then(|| format!("Slurm {why}, and its count today is {}.", figure(counted)))
    }
}

fn by_slurm(grant: &Grant) -> Option<f64> {
    let Source::Slurm { counted, .. } = grant.source else { return None };
    counted
}

fn day(day: Option<Date>) -> Cell {
    Cell::text(day.map(|day| day.to_string()))
}

pub(crate) const FIELDS: &[Field<Balance>] = &[
    ("resource", "Resource", 0, |balance| Cell::text(Some(&balance.grant.resource))),
    ("allowed_hours", "Hours\nallowed", 0, |balance| Cell::Figure(balance.grant.hours)),
    ("used_hours", "Hours\nused", 0, |balance| Cell::of(Cell::Figure, balance.used)),
    ("used_pct", "Used", 0, |balance| {
        let used = balance.used.filter(|_| balance.grant.hours > 0.0);
        Cell::of(
            Cell::Percent,
            used.map(|used| (used / balance.grant.hours * 100.0).round() as u64),
        )
    }),
    ("left_hours", "Hours\nleft", 0, |balance| Cell::of(Cell::Figure, balance.left())),
    ("runs_out", "Runs out", 1, |balance| day(balance.runs_out)),
    ("granted_to", "Granted to", 1, |balance| Cell::text(Some(&balance.grant.account))),
    ("granted_on", "Cluster", DATA_ONLY, |balance| Cell::text(balance.grant.cluster.as_ref())),
    ("granted_by", "Source", DATA_ONLY, |balance| {
        Cell::text(Some(if balance.grant.source == Source::File { "file" } else { "GrpTRESMins" }))
    }),
    ("first_day", "From", 2, |balance| day(balance.grant.first)),
    ("last_day", "To", 2, |balance| day(balance.grant.last)),
    ("use_unknown_before", "Unknown before", DATA_ONLY, |balance| day(balance.known_from)),
    ("slurm_used_hours", "Slurm's\ncount", DATA_ONLY, |balance| {
        Cell::of(Cell::Figure, by_slurm(&balance.grant))
    }),
];

pub fn table(balances: &[Balance]) -> Table {
    let mut table = Table::of(FIELDS, balances);
    table.hide_if_empty(&["runs_out", "first_day", "last_day"]);
    table
}
