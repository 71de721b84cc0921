//! `gpuacct demand`

use std::io::Write;

use clap::Args;
use gpuacct_record::Period;
use gpuacct_views::Frame;
use gpuacct_views::demand::Demand;
use gpuacct_views::table::Table;

use crate::clusters::{Cluster, Sight};
use crate::error::{Error, say};
use crate::framing;
use crate::origin::Origin;
use crate::output::{Format, Layout, Terminal};
use crate::selection::{Reading, Selection};
use crate::site::Site;

#[derive(Args)]
pub struct Options {
    /// Since then, such as 2026-03-01 or now-30days [default: a week ago; all of a file]
    #[arg(short = 'S', long, value_name = "TIME")]
    starttime: Option<String>,
    /// Until then [default: now]
    #[arg(short = 'E', long, value_name = "TIME")]
    endtime: Option<String>,
    /// Only these partitions' rows. Other partitions' jobs still count on the nodes that they share
    #[arg(short = 'r', long = "partition", value_delimiter = ',')]
    partitions: Vec<String>,
    /// How many GPUs the cluster has, for a dump [default: capacity.gpus]
    #[arg(long, value_name = "GPUS", value_parser = clap::value_parser!(u64).range(1..))]
    capacity: Option<u64>,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    layout: Layout,
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { starttime, endtime, partitions, capacity, origin, format, layout } = options;
    let selection = Selection::of(origin, Vec::new(), starttime.clone(), endtime.clone());
    let (mut demand, mut ran) = (Demand::default(), None);
    let blank = demand.table(Period { start: 0, end: 0 }, &[], None, &[]);
    layout.pick(blank.clone())?;
    let asked = framing::up_to_now(selection.bounds(site)?, &selection, site);
    selection.each_whole(
        site,
        Reading { is_everyones: true, is_for_sums: true, ..Reading::default() },
        |job| {
            demand.add(&job, &site.config.advice);
            ran = framing::widened(ran, &job);
        },
    )?;
    let period = framing::ends_filled_in(asked, ran);
    let gpus = capacity.or(site.config.staff.capacity_gpus.filter(|_| origin.clusters.is_empty()));
    let mut table =
        period.map_or(blank, |period| table(&demand, period, origin, gpus, partitions, site));
    let doubts = period.map(|period| Sight::of(origin, site).doubts(period)).unwrap_or_default();
    if layout.is_for_scripts(*format) {
        doubts.iter().for_each(say);
    } else if !table.rows.is_empty() {
        let heading =
            Frame { period, ..Frame::new(&Default::default(), site.zone.clone()) }.heading();
        let heading = format!(
            "{} \"Then\" is while every GPU was taken. The GPUs are those of today.",
            heading.unwrap_or_default()
        );
        writeln!(out, "{}\n", Terminal::of_stdout().wrap(&heading, 0))?;
        table.notes.extend(doubts);
    }
    layout.print(
        *format,
        table,
        &format!("No GPU job ran or waited {}.", selection.period()),
        &site.zone,
        out,
    )
}

/// Sets the jobs against the nodes that Slurm has.
pub fn table(
    demand: &Demand,
    period: Period,
    origin: &Origin,
    gpus: Option<u64>,
    partitions: &[String],
    site: &Site,
) -> Table {
    let mut doubts = Vec::new();
    let supplies: Vec<_> = Cluster::all_of(origin, site)
        .iter()
        .map(|cluster| cluster.supply(period, site, &mut doubts))
        .collect();
    doubts.extend(origin.from.is_some().then(|| {
        "A dump doesn't tell how many GPUs there are. --capacity gives that for the total."
            .to_owned()
    }));
    let mut table = demand.table(period, &supplies, gpus, partitions);
    table.notes.extend(doubts);
    table
}
