//! Allocated and worked GPU time, against the cluster's capacity.

use std::collections::BTreeMap;

use gpuacct_record::Period;
use gpuacct_views::calendar::Dates;
use gpuacct_views::table::{Cell, Column, Table};
use gpuacct_views::totals::Totals;
use jiff::civil::Date;
use maud::html;

use super::{gpu_time, per_cluster};
use crate::cluster::HOME;
use crate::error::Refusal;

use crate::page::{Page, Part, Reply, Source, forms};
use crate::site::now;
use crate::store::choice::{Choice, Key, Names};
use crate::store::notes_db::Capacity;
use crate::store::sums;
use crate::visit::Visit;

const CAPACITY: (&str, &str, u8) = ("capacity_gpu_hours", "GPU-h capacity", 2);

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (dates, index) = (visit.dates(30)?, &visit.db.index);
    let (partition, gpu_type) = (visit.param("partition"), visit.param("gpu_type"));
    let names = partition.map_or(Names::All, Names::One);
    let choice = Choice { names, second: gpu_type, ..visit.sums(sums::PARTITION, dates) };
    let sizes = |&(cluster, _): &(u32, String)| {
        Ok((
            cluster,
            Sizes { visit, dates, cluster, by_day: visit.portal.notes_db.capacities(cluster)? },
        ))
    };
    let sizes =
        visit.cluster_names.iter().map(sizes).collect::<Result<BTreeMap<_, _>, Refusal>>()?;
    // A cluster that lacks the partition or the type adds nothing, but one of unknown size does.
    let hours =
        |period: &str, partition, gpu_type: Option<&str>| {
            let known = sizes
                .values()
                .filter_map(|sizes| sizes.secs(period, partition, gpu_type))
                .reduce(|a, b| a + b);
            Cell::hours(known.filter(|_| {
                sizes.len() == 1 || sizes.values().all(|sizes| !sizes.by_day.is_empty())
            }))
        };
    let scope =
        [("partition", partition.unwrap_or_default()), ("gpu_type", gpu_type.unwrap_or_default())];
    let grid = |table| gpu_time::grid(table).within(&scope);
    let mut total = gpu_time::total_of(visit, choice)?;
    total.columns.insert(0, Column { key: CAPACITY.0, heading: CAPACITY.1, rank: 0 });
    total.rows[0].insert(0, hours("", partition, gpu_type));
    total.set_rank(&["worked_gpu_hours"], 0);
    total.set_rank(&["jobs", "co2_kg"], gpuacct_views::table::DATA_ONLY);
    let mut over_time = gpu_time::by_time(visit, choice, false)?;
    gpu_time::add_column(&mut over_time, CAPACITY, |period| hours(period, partition, gpu_type));
    let mut by_partition = per_cluster::table(visit, |cluster, clusters| {
        let sizes = &sizes[&cluster.number];
        let known = sizes.partitions().filter(|_| partition.is_none());
        let mut rows: BTreeMap<_, _> = known.map(|name| (vec![name], Totals::default())).collect();
        rows.extend(Choice { clusters, ..choice }.by(index, &[Key::Name])?);
        let mut table = gpu_time::ranking(("partition", "Partition"), rows.into_iter().collect());
        gpu_time::add_column(&mut table, CAPACITY, |name| {
            Cell::hours(sizes.secs("", Some(name), gpu_type))
        });
        Ok(table)
    })?;
    let mut by_type =
        gpu_time::ranking(("gpu_type", "GPU type"), choice.by(index, &[Key::Second])?);
    gpu_time::add_column(&mut by_type, CAPACITY, |name| hours("", partition, Some(name)));
    [&mut by_partition, &mut by_type]
        .into_iter()
        .for_each(|table: &mut Table| table.set_rank(&["worked_gpu_hours"], 3));

    let known_since = sizes
        .values()
        .filter_map(|sizes| sizes.by_day.keys().next())
        .max()
        .filter(|first| **first > dates.first);
    let before =
        known_since.map(|day| format!(" Before {day}, the capacity is taken to be that day's."));
    let filters = html! { @if partition.or(gpu_type).is_some() { div.controls { (forms::filter(visit, "partition")) (forms::filter(visit, "gpu_type")) } } };
    let hint = format!(
        "In GPU-hours. A running job counts as unmeasured until it ends.{}",
        before.unwrap_or_default()
    );
    let parts = [
        forms::period(visit, Some(dates)),
        Part::for_people("", filters),
        Part::tiles("total", total, Source::Ended),
        gpu_time::chart("over_time", "Capacity, allocated and worked", grid(over_time)).hint(hint),
        Part::grid("by_partition", "By partition", grid(by_partition))
            .hint("A node counts in the capacity of each of its partitions."),
        Part::grid("by_gpu_type", "By GPU type", grid(by_type))
            .hint("A type's capacity is known if Slurm's settings name that type."),
    ];
    Page::reply("Usage", parts.map(|part| part.during(dates)))
}

struct Sizes<'a> {
    visit: &'a Visit<'a>,
    dates: Dates,
    cluster: u32,
    by_day: BTreeMap<Date, Capacity>,
}

impl Sizes<'_> {
    fn partitions(&self) -> impl Iterator<Item = String> {
        self.by_day
            .values()
            .next_back()
            .into_iter()
            .flat_map(Capacity::keys)
            .filter(|name| !name.is_empty())
            .cloned()
    }

    /// Adds up the days so far whose dates begin with `period`.
    fn secs(&self, period: &str, partition: Option<&str>, gpu_type: Option<&str>) -> Option<f64> {
        let site = &self.visit.portal.site;
        let first: Date =
            period.parse().or_else(|_| format!("{period}-01").parse()).unwrap_or(self.dates.first);
        let last = match period.len() {
            0 => self.dates.last,
            7 => first.last_of_month().min(self.dates.last),
            _ => first,
        };
        let secs = |day: Date| {
            let whole = Dates::up_to(day, 1).period(&site.zone);
            let length = Period { end: whole.end.min(now()), ..whole }.secs();
            Some(self.gpus(day, partition, gpu_type)? as f64 * length as f64)
        };
        Dates { first: first.max(self.dates.first), last }.each().map(secs).sum()
    }

    fn gpus(&self, day: Date, partition: Option<&str>, gpu_type: Option<&str>) -> Option<u64> {
        if let (None, None, Some(gpus)) = (
            partition,
            gpu_type,
            self.visit.config.staff.capacity_gpus.filter(|_| self.cluster == HOME),
        ) {
            return Some(gpus);
        }
        let (_, capacity) =
            self.by_day.range(..=day).next_back().or(self.by_day.first_key_value())?;
        let types = capacity.get(partition.unwrap_or_default())?;
        let Some(wanted) = gpu_type.map(str::to_lowercase) else {
            return Some(types.values().sum());
        };
        // Where Slurm's accounting has no types, a job's is its GPU's model, such as `NVIDIA H100`.
        let fitting = types
            .iter()
            .filter(|(name, _)| !name.is_empty() && wanted.contains(&name.to_lowercase()));
        fitting.max_by_key(|(name, _)| name.len()).map(|(_, &gpus)| gpus)
    }
}
