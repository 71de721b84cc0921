//! Statements as tables.

use serde_json::{Value, json};

use super::account::Statement;
use crate::table::{self, Cell, Column, DATA_ONLY, Field, Table};
use crate::totals::Sum::{self, *};
use crate::totals::Totals;
use crate::{Frame, TOTAL, grants};

fn cents(amount: Option<f64>) -> Cell {
    Cell::of(Cell::Cents, amount.map(|amount| (amount * 100.0).round() as u64))
}

/// An account with no job at all has used nothing.
fn of_all_jobs(totals: &Totals, sum: Sum) -> Option<f64> {
    totals.get(sum).or((totals.jobs + totals.count(CpuJobs) == 0).then_some(0.0))
}

const FIELDS: &[Field<Totals>] = &[
    ("jobs", "GPU\njobs", 4, |totals| Cell::Count(totals.jobs)),
    ("cpu_jobs", "CPU\njobs", 5, |totals| Cell::Count(totals.count(CpuJobs))),
    ("allocated_gpu_hours", "GPU-h\nalloc", 0, |totals| {
        Cell::hours(totals.get_or_zero_if_no_jobs(Allocated))
    }),
    ("wasted_gpu_hours", "GPU-h\nwasted", 1, |totals| {
        Cell::hours(totals.get_or_zero_if_no_jobs(Wasted))
    }),
    ("measured_gpu_hours", "GPU-h\nmeasured", DATA_ONLY, |totals| {
        Cell::hours(totals.get_or_zero_if_no_jobs(Measured))
    }),
    ("fault_gpu_hours", "GPU-h\nfault", DATA_ONLY, |totals| {
        Cell::hours(totals.get_or_zero_if_no_jobs(Fault))
    }),
    ("billing_hours", "Billing\nhours", 1, |totals| Cell::hours(of_all_jobs(totals, Billing))),
    ("factored_billing_hours", "Factored\nhours", 2, |totals| {
        Cell::hours(of_all_jobs(totals, FactoredBilling))
    }),
    ("kwh", "kWh", DATA_ONLY, |totals| Cell::of(Cell::Figure, totals.get_or_zero_if_no_jobs(Kwh))),
    ("cost", "Cost", 3, |totals| cents(totals.get(Cost))),
    ("credit", "Credit", 1, |totals| cents(totals.get(Credit))),
    ("charge", "Charge", 0, |totals| cents(totals.charge())),
    ("cost_leaves_out", "Cost\nleaves out", DATA_ONLY, |totals| {
        Cell::List(totals.cost_leaves_out().into())
    }),
    ("jobs_to_come", "Still\nrunning", DATA_ONLY, |totals| Cell::Count(totals.count(JobsToCome))),
];

/// What the site has no rate for costs nothing, and is not unknown.
fn priced(totals: &Totals, frame: &Frame) -> Totals {
    let (rates, mut totals) = (&frame.rates, totals.clone());
    let has_rates = rates.price_billing()
        || rates.electricity_per_kwh.is_some()
        || !rates.hardware_per_gpu_hour.0.is_empty();
    if has_rates && totals.get(Cost).is_none() && totals.cost_leaves_out().is_empty() {
        totals.set(Cost, Some(0.0));
        totals.set(Credit, rates.credit_faults.then_some(0.0));
    }
    totals
}

fn table<'a>(
    name: (&'static str, &'static str),
    rows: impl IntoIterator<Item = (&'a str, &'a Totals)>,
    frame: &Frame,
) -> Table {
    let mut table = Table::new(FIELDS);
    table.columns.insert(0, Column { key: name.0, heading: name.1, rank: 0 });
    let row = |(name, totals)| {
        [vec![Cell::text(Some(name))], table::row(FIELDS, &priced(totals, frame))].concat()
    };
    table.rows = rows.into_iter().map(row).collect();
    let repeats = |keys: [&str; 2]| {
        let [own, other] = keys.map(|key| table.place(key).expect("it is among the columns"));
        table.rows.iter().all(|row| row[own] == row[other])
    };
    let needless = [
        ("factored_billing_hours", repeats(["factored_billing_hours", "billing_hours"])),
        ("cost", !frame.rates.credit_faults),
    ];
    needless.iter().filter(|(_, is)| *is).for_each(|(key, _)| table.set_rank(&[key], DATA_ONLY));
    table.hide_if_empty(&["billing_hours", "factored_billing_hours", "cost", "credit", "charge"]);
    table
}

impl Statement {
    /// With `total`, it ends with a row of totals, as people expect.
    pub fn by_user(&self, total: bool, frame: &Frame) -> Table {
        table(("user", "User"), self.rows(self.users.values(), total), frame)
    }

    /// The account's own row has only its own jobs.
    pub fn by_account(&self, total: bool, frame: &Frame) -> Table {
        table(("account", "Account"), self.rows(self.parts.values(), total), frame)
    }

    pub fn total(&self, frame: &Frame) -> Table {
        table(("account", "Account"), [(self.account.as_str(), &self.total)], frame)
    }

    fn rows<'a>(
        &'a self,
        parts: impl Iterator<Item = &'a Totals>,
        total: bool,
    ) -> impl Iterator<Item = (&'a str, &'a Totals)> {
        parts
            .map(|totals| (totals.name.as_str(), totals))
            .chain(total.then_some((TOTAL, &self.total)))
    }

    /// Gives the tables that people read.
    pub fn tables(&self, frame: &Frame) -> Vec<Table> {
        let by_account = self.has_sub_accounts().then(|| self.by_account(true, frame));
        [self.by_user(true, frame)].into_iter().chain(by_account).collect()
    }

    pub fn to_json(&self, frame: &Frame) -> Value {
        json!({
            "account": self.account,
            "parent": self.parent(),
            "clusters": self.clusters,
            "period_start": frame.period.map(|period| period.start),
            "period_end": frame.period.map(|period| period.end),
            "currency": Cell::text(Some(&frame.rates.currency)),
            "total": self.total(frame).records().next(),
            "by_user": self.by_user(false, frame),
            "by_account": self.by_account(false, frame),
            "grants": grants::table(&self.balances),
            "notes": ([frame.doubts.clone(), self.remarks(&frame.rates)].concat()),
        })
    }
}

/// Gives a row for each statement's total.
pub fn overview(statements: &[Statement], frame: &Frame) -> Table {
    let mut table = table(
        ("account", "Account"),
        statements.iter().map(|own| (own.account.as_str(), &own.total)),
        frame,
    );
    table.columns.insert(1, Column { key: "parent", heading: "Part of", rank: 1 });
    table
        .rows
        .iter_mut()
        .zip(statements)
        .for_each(|(row, own)| row.insert(1, Cell::text(own.parent())));
    table.hide_if_empty(&["parent"]);
    table
}

/// Gives all statements as one table. Each row names its statement and its section.
pub fn as_one_table(statements: &[Statement], frame: &Frame) -> Table {
    let column = |key| Column { key, heading: key, rank: 0 };
    let first = ["account", "parent", "period_start", "period_end", "currency", "section", "name"]
        .map(column);
    let (sums, of_grants) = (Table::new(FIELDS).columns, grants::table(&[]).columns);
    let blanks = |columns: &[Column]| vec![Cell::Unknown; columns.len()];
    let mut rows = Vec::new();
    for statement in statements {
        let start = |section: &str| {
            let [start, end] = [
                |period: gpuacct_record::Period| period.start,
                |period: gpuacct_record::Period| period.end,
            ]
            .map(|pick| Cell::of(Cell::Time, frame.period.map(pick)));
            let (account, currency) =
                (Cell::text(Some(&statement.account)), Cell::text(Some(&frame.rates.currency)));
            vec![
                account,
                Cell::text(statement.parent()),
                start,
                end,
                currency,
                Cell::text(Some(section)),
            ]
        };
        let sections = [
            ("total", statement.total(frame)),
            ("user", statement.by_user(false, frame)),
            ("account", statement.by_account(false, frame)),
        ];
        for (section, table) in sections {
            rows.extend(
                table
                    .rows
                    .into_iter()
                    .map(|row| [start(section), row, blanks(&of_grants)].concat()),
            );
        }
        let grants = grants::table(&statement.balances).rows.into_iter();
        rows.extend(
            grants.map(|row| [start("grant"), vec![Cell::Unknown], blanks(&sums), row].concat()),
        );
    }
    Table { columns: [&first[..], &sums, &of_grants].concat(), rows, notes: Vec::new() }
}
