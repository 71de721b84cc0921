//! What a period's figures are set against: its length, the cluster's size, and the period before.

use gpuacct_advice::format::{self, count};
use gpuacct_config::Rates;
use gpuacct_record::Period;
use jiff::tz::TimeZone;

use crate::table::{self, Cell, Column, DATA_ONLY, Table};
use crate::totals::{BILLING_FIELDS, PART_FIELDS, Sum, Totals};

const COLUMNS: [(&str, &str, u8); 24] = [
    ("wasted_cost", "Cost of\nwaste", 2),
    ("currency", "Currency", DATA_ONLY),
    ("period_start", "From", DATA_ONLY),
    ("period_end", "To", DATA_ONLY),
    ("capacity_gpus", "Cluster's\nGPUs", DATA_ONLY),
    ("capacity_gpu_hours", "GPU-h\ncapacity", DATA_ONLY),
    ("capacity_pct", "% of\ncapacity", 5),
    ("previous_allocated_gpu_hours", "Alloc\nbefore", DATA_ONLY),
    ("previous_wasted_gpu_hours", "Wasted\nbefore", DATA_ONLY),
    ("previous_cost", "Cost\nbefore", DATA_ONLY),
    ("change_allocated_gpu_hours", "Change\nin alloc", 6),
    ("change_wasted_gpu_hours", "Change in\nwasted", 2),
    ("change_cost", "Change\nin cost", DATA_ONLY),
    ("saved_gpu_hours", "GPU-h\nsaved", DATA_ONLY),
    ("cpu_hours", "CPU-h\nused", DATA_ONLY),
    ("fs_read_bytes", "Files\nread", DATA_ONLY),
    ("fs_written_bytes", "Files\nwritten", DATA_ONLY),
    ("fs_metadata_ops", "Metadata\nops", DATA_ONLY),
    ("disk_bytes", "Local\ndisks", DATA_ONLY),
    ("rdma_bytes", "Fast\nnetwork", DATA_ONLY),
    ("ethernet_bytes", "Ethernet", DATA_ONLY),
    ("cpu_stall_hours", "Stalled\nfor cores", DATA_ONLY),
    ("memory_stall_hours", "Stalled\nfor memory", DATA_ONLY),
    ("io_stall_hours", "Stalled\nfor I/O", DATA_ONLY),
];

/// Where a field is an error, it says why that is unknown.
pub struct Frame {
    pub period: Option<Period>,
    /// Whether some job reaches beyond the period, and is counted whole.
    pub has_overhang: bool,
    pub before: Result<Period, &'static str>,
    /// The time, in either period, of which no job is missing.
    pub known: Option<Period>,
    pub gpus: Result<u64, String>,
    /// These sentences say why jobs may be missing.
    pub doubts: Vec<String>,
    pub rates: Rates,
    pub zone: TimeZone,
}

impl Frame {
    pub(crate) const WIDTH: usize = COLUMNS.len() + PART_FIELDS.len() + BILLING_FIELDS.len();

    /// Makes a frame that knows nothing but the site's settings.
    pub fn new(rates: &Rates, zone: TimeZone) -> Self {
        Self {
            period: None,
            has_overhang: false,
            before: Err(""),
            known: None,
            gpus: Err(String::new()),
            doubts: Vec::new(),
            rates: rates.clone(),
            zone,
        }
    }

    /// Names the period and the currency.
    pub fn heading(&self) -> Option<String> {
        let mut heading = format!("Period: {}.", self.in_words(self.period?));
        if !self.rates.currency.is_empty() {
            heading += &format!(" Costs are in {}.", self.rates.currency);
        }
        if self.has_overhang {
            heading += " Jobs that reach beyond it count whole.";
        }
        Some(heading)
    }

    fn in_words(&self, period: Period) -> String {
        let time =
            |secs| format::or_unknown(format::time(secs, &self.zone)).replace("T00:00:00", "");
        format!("{} to {}", time(period.start), time(period.end))
    }

    /// Gives the part of a day or month that lies in the period.
    pub(crate) fn part(&self, whole: Option<Period>) -> Option<Period> {
        whole?.overlap(self.period?)
    }

    fn capacity_secs(&self, period: Option<Period>) -> Option<f64> {
        Some(*self.gpus.as_ref().ok()? as f64 * period?.secs() as f64)
    }

    /// Gives a row's cells for the frame's columns. `period` is the time that the row is about.
    pub(crate) fn cells(
        &self,
        totals: &Totals,
        before: Option<&Totals>,
        period: Option<Period>,
    ) -> Vec<Cell> {
        let now = |sum| totals.get_or_zero_if_no_jobs(sum);
        let then = |sum| {
            // Without rates, a period with no jobs has no known cost either.
            let is_priced = !matches!(sum, Sum::Cost) || totals.get(sum).is_some();
            if is_priced { before?.get_or_zero_if_no_jobs(sum) } else { before?.get(sum) }
        };
        let change = |sum, unit: f64| {
            Cell::of(Cell::Change, now(sum).zip(then(sum)).map(|(now, then)| (now - then) / unit))
        };
        let whole = |kind: fn(u64) -> Cell, sum| {
            Cell::of(kind, totals.get(sum).map(|sum| sum.round() as u64))
        };
        let capacity = self.capacity_secs(period);
        let own: [Cell; COLUMNS.len()] = [
            Cell::of(Cell::Money, totals.get(Sum::WastedCost)),
            Cell::text(Some(&self.rates.currency)),
            Cell::of(Cell::Time, period.map(|period| period.start)),
            Cell::of(Cell::Time, period.map(|period| period.end)),
            Cell::of(Cell::Count, self.gpus.as_ref().ok().copied()),
            Cell::hours(capacity),
            Cell::of(
                Cell::Figure,
                now(Sum::Allocated).zip(capacity).map(|(secs, all)| secs / all * 100.0),
            ),
            Cell::hours(then(Sum::Allocated)),
            Cell::hours(then(Sum::Wasted)),
            Cell::of(Cell::Money, then(Sum::Cost)),
            change(Sum::Allocated, 3600.0),
            change(Sum::Wasted, 3600.0),
            change(Sum::Cost, 1.0),
            Cell::hours(now(Sum::Saved)),
            Cell::hours(totals.get(Sum::CpuSecs)),
            whole(Cell::Bytes, Sum::FsRead),
            whole(Cell::Bytes, Sum::FsWritten),
            whole(Cell::Count, Sum::FsMetadata),
            whole(Cell::Bytes, Sum::DiskBytes),
            whole(Cell::Bytes, Sum::RdmaBytes),
            whole(Cell::Bytes, Sum::EthernetBytes),
            Cell::hours(totals.get(Sum::CpuStall)),
            Cell::hours(totals.get(Sum::MemoryStall)),
            Cell::hours(totals.get(Sum::IoStall)),
        ];
        let last =
            [PART_FIELDS, BILLING_FIELDS].into_iter().flat_map(|fields| table::row(fields, totals));
        own.into_iter().chain(last).collect()
    }

    /// Appends the frame's columns, with the cells of each row in turn.
    pub(crate) fn add_columns(&self, table: &mut Table, rows: impl Iterator<Item = Vec<Cell>>) {
        table.columns.extend(COLUMNS.map(|(key, heading, rank)| Column { key, heading, rank }));
        table.columns.extend(Table::new(&[PART_FIELDS, BILLING_FIELDS].concat()).columns);
        table.rows.iter_mut().zip(rows).for_each(|(row, cells)| row.extend(cells));
        table.hide_if_empty(&COLUMNS.map(|(key, ..)| key));
        let in_use = [
            ("billing_hours", self.rates.per_billing_hour.is_some()),
            ("factored_billing_hours", self.rates.per_factored_billing_hour.is_some()),
            ("credit", self.rates.credit_faults),
            ("charge", self.rates.credit_faults),
        ];
        in_use
            .iter()
            .filter(|(_, is_used)| *is_used)
            .for_each(|(key, _)| table.set_rank(&[key], 3));
    }

    /// Gives a line each on the cost, the capacity and the change.
    pub(crate) fn remarks(&self, all: &Totals, before: &Totals) -> Vec<String> {
        let lines = [
            ("Cost", self.cost(all)),
            ("Capacity", self.capacity(all)),
            ("Change", self.change(all, before)),
        ];
        let line = |(name, text): (_, Result<String, &str>)| match text {
            Ok(text) => format!("{name}: {text}."),
            Err(cause) => format!("{name}: unknown, since {cause}."),
        };
        lines.into_iter().map(line).chain(all.reservations()).collect()
    }

    fn money(&self, amount: f64) -> String {
        format!("{} {}", format::amount(amount), self.rates.currency).trim_end().to_owned()
    }

    fn cost(&self, all: &Totals) -> Result<String, &str> {
        let cost =
            self.money(all.get(Sum::Cost).ok_or("no rate under [cost] applies to these jobs")?);
        let wasted = all
            .get(Sum::WastedCost)
            .map_or("an unknown part".to_owned(), |wasted| self.money(wasted));
        let credit = all.get(Sum::Credit).filter(|&credit| credit > 0.0);
        let credit =
            credit.map(|credit| format!(", and {} is credited for faults", self.money(credit)));
        Ok(format!("{cost}, of which {wasted} went on wasted time{}", credit.unwrap_or_default()))
    }

    fn capacity(&self, all: &Totals) -> Result<String, &str> {
        let gpus = count(*self.gpus.as_ref().map_err(String::as_str)?, "GPU");
        let Some(secs) = self.capacity_secs(self.period) else { return Ok(gpus) };
        let share = all.get(Sum::Allocated).map(|allocated| {
            format!(
                ", of which these jobs were allocated {} %",
                format::figure(allocated / secs * 100.0)
            )
        });
        Ok(format!("{gpus}, or {}{}", gpu_hours(secs), share.unwrap_or_default()))
    }

    fn change(&self, all: &Totals, before: &Totals) -> Result<String, &str> {
        let period = self.in_words(self.before?);
        if before.jobs == 0 {
            return Ok(format!("no such GPU job ran in the period before, {period}"));
        }
        let change = |name: &str, sum, in_words: &dyn Fn(f64) -> String| {
            let (now, then) = (all.get_or_zero_if_no_jobs(sum)?, before.get(sum)?);
            let pct = if then > 0.0 {
                format!("{:+.0} %", (now / then - 1.0) * 100.0)
            } else {
                in_words(now)
            };
            Some(format!("{name} {pct} from {}", in_words(then)))
        };
        let changes = [
            change("allocated", Sum::Allocated, &gpu_hours)
                .or(Some("allocated unknown".to_owned())),
            change("wasted", Sum::Wasted, &gpu_hours).or(Some("wasted unknown".to_owned())),
            change("cost", Sum::Cost, &|amount| self.money(amount)),
        ];
        let changes: Vec<_> = changes.into_iter().flatten().collect();
        Ok(format!("{}, against {period}", changes.join(", ")))
    }
}

fn gpu_hours(secs: f64) -> String {
    format!("{} GPU-hours", format::figure(secs / 3600.0))
}
