//! Sums of GPU time as tables, tiles and charts. All pages use the same columns.

use std::collections::BTreeMap;

use gpuacct_views::table::{self, Cell, Column, DATA_ONLY, Field, Table};
use gpuacct_views::totals::Sum::*;
use gpuacct_views::totals::{BILLING_FIELDS, PART_FIELDS, Totals};

use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Part, Source};
use crate::store::choice::{Choice, Key, Row};
use crate::visit::Visit;

/// A longer period is drawn by month.
const MOST_DAYS_DRAWN: usize = 100;
const ADDED_COLUMNS: usize = 2;

fn working_pct(totals: &Totals) -> Cell {
    let share = totals.get(Working).zip(totals.get(Measured).filter(|&secs| secs > 0.0));
    Cell::of(Cell::Percent, share.map(|(worked, all)| (worked / all * 100.0).round() as u64))
}

const FIELDS: &[Field<Totals>] = &[
    ("jobs", "Jobs", 3, |totals| Cell::Count(totals.jobs)),
    ("allocated_gpu_hours", "GPU-h allocated", 1, |totals| {
        Cell::hours(totals.get_or_zero_if_no_jobs(Allocated))
    }),
    ("measured_gpu_hours", "GPU-h measured", DATA_ONLY, |totals| Cell::hours(totals.get(Measured))),
    ("busy_gpu_hours", "GPU-h busy", DATA_ONLY, |totals| Cell::hours(totals.get(Busy))),
    ("waiting_gpu_hours", "GPU-h waiting", DATA_ONLY, |totals| Cell::hours(totals.get(Waiting))),
    ("worked_gpu_hours", "GPU-h worked", DATA_ONLY, |totals| Cell::hours(totals.get(Working))),
    ("working_pct", "Working", 0, working_pct),
    ("wasted_gpu_hours", "GPU-h wasted", 0, |totals| Cell::hours(totals.get(Wasted))),
    ("cpu_hours", "CPU-h used", DATA_ONLY, |totals| Cell::hours(totals.get(CpuSecs))),
    ("cost", "Cost", 4, |totals| Cell::of(Cell::Money, totals.get(Cost))),
    ("wasted_cost", "Cost of waste", DATA_ONLY, |totals| {
        Cell::of(Cell::Money, totals.get(WastedCost))
    }),
    ("kwh", "kWh", DATA_ONLY, |totals| Cell::of(Cell::Figure, totals.get(Kwh))),
    ("co2_kg", "kg of CO₂", 5, |totals| {
        Cell::of(Cell::Figure, totals.get(Co2Grams).map(|grams| grams / 1000.0))
    }),
    ("saved_gpu_hours", "GPU-h saved", DATA_ONLY, |totals| Cell::hours(totals.get(Saved))),
];

/// `keys` has the key and the heading of each name.
pub fn table(keys: &[(&'static str, &'static str)], rows: Vec<Row>) -> Table {
    let fields = [FIELDS, PART_FIELDS, BILLING_FIELDS].concat();
    let mut table = Table::new(&fields);
    table.columns.splice(..0, keys.iter().map(|&(key, heading)| Column { key, heading, rank: 0 }));
    let row = |(names, totals): Row| {
        // A row that grew would take twice the room, and a page may have thousands.
        let mut row = Vec::with_capacity(names.len() + fields.len() + ADDED_COLUMNS);
        row.extend(names.into_iter().map(Cell::Text).chain(table::row(&fields, &totals)));
        row
    };
    table.rows = rows.into_iter().map(row).collect();
    table.hide_if_empty(&["cost", "co2_kg"]);
    table
}

/// Works like [`table`] for one key, with the most allocated time first.
pub fn ranking(key: (&'static str, &'static str), rows: Vec<Row>) -> Table {
    let mut table = table(&[key], rows);
    table.sort("allocated_gpu_hours", false).expect("it is among the columns");
    table
}

/// Adds a column, whose cell comes from the row's first name.
pub fn add_column(
    table: &mut Table,
    (key, heading, rank): (&'static str, &'static str, u8),
    cell: impl Fn(&str) -> Cell,
) {
    // Released columns keep their places before those of the billing.
    let place = table
        .columns
        .iter()
        .position(|column| column.key == BILLING_FIELDS[0].0)
        .unwrap_or(table.columns.len());
    table.columns.insert(place, Column { key, heading, rank });
    for row in &mut table.rows {
        row.insert(place, if let Cell::Text(name) = &row[0] { cell(name) } else { Cell::Unknown });
    }
}

/// Sums count only jobs with GPUs, and so do the lists that their rows lead to.
pub fn grid(table: Table) -> Grid {
    Grid::of(table, Source::Ended.none("No GPU job ran in this period.")).within(&[("has", "gpu")])
}

/// Before sacct's first answer, a sum of nothing is no 0.
fn is_unread(visit: &Visit) -> bool {
    visit.portal.history.get().oldest == 0
}

pub fn total_of(visit: &Visit, choice: Choice) -> Result<Table, Refusal> {
    let mut table = total(choice.total(&visit.db.index)?);
    if is_unread(visit) {
        table.rows[0].fill(Cell::Unknown);
    }
    Ok(table)
}

pub fn total(totals: Totals) -> Table {
    Table { notes: totals.reservations(), ..table(&[], vec![(Vec::new(), totals)]) }
}

pub fn tiles(visit: &Visit, choice: Choice) -> Result<Part, Refusal> {
    let (mut table, rates) = (total_of(visit, choice)?, &visit.config.rates);
    table.set_rank(&["billing_hours"], if rates.price_billing() { 4 } else { DATA_ONLY });
    table.set_rank(&["credit"], if rates.credit_faults { 4 } else { DATA_ONLY });
    Ok(Part::tiles("total", table, Source::Ended).during(choice.dates))
}

/// Gives a row for each day or month, even for one without jobs.
pub fn by_time(visit: &Visit, choice: Choice, by_month: bool) -> Result<Table, Refusal> {
    let by_month = by_month || choice.dates.each().nth(MOST_DAYS_DRAWN).is_some();
    let (key, column, form) = if by_month {
        (Key::Month, ("month", "Month"), "%Y-%m")
    } else {
        (Key::Day, ("day", "Day"), "%F")
    };
    let mut rows: BTreeMap<_, _> = choice
        .dates
        .each()
        .map(|day| (vec![day.strftime(form).to_string()], Totals::default()))
        .collect();
    rows.extend(choice.by(&visit.db.index, &[key])?);
    rows.retain(|_, _| !is_unread(visit));
    Ok(table(&[column], rows.into_iter().collect()))
}

pub fn chart(key: &'static str, title: &str, grid: Grid) -> Part {
    Part::chart(key, title, "gpuTime", grid, serde_json::Value::Null)
        .hint("In GPU-hours. A running job counts as unmeasured until it ends.")
}
