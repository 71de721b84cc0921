//! Nodes: those that make trouble, and all with their use.

use std::collections::BTreeMap;

use gpuacct_protocol::failed::FailedGpu;
use gpuacct_views::failed;
use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};
use gpuacct_views::totals::Totals;

use super::{gpu_time, per_cluster, studies};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{IfEmpty, Page, Part, Reply, Source, forms};
use crate::store::choice::{Choice, Key};
use crate::store::sums;
use crate::visit::Visit;

pub fn ranking(visit: &Visit) -> Result<Reply, Refusal> {
    let (dates, found) = (visit.dates(7)?, visit.studies().get());
    let table = per_cluster::table(visit, |cluster, clusters| {
        let nodes = cluster.nodes.get();
        let mut rows: BTreeMap<_, _> =
            nodes.iter().map(|node| (vec![node.name.clone()], Totals::default())).collect();
        rows.extend(
            Choice { clusters, ..visit.sums(sums::NODE, dates) }
                .by(&visit.db.index, &[Key::Name])?,
        );
        let mut table = gpu_time::table(&[("node", "Node")], rows.into_iter().collect());
        table.set_rank(&["cost", "co2_kg"], DATA_ONLY);
        let states: BTreeMap<_, _> =
            nodes.iter().map(|node| (node.name.as_str(), &node.state)).collect();
        gpu_time::add_column(&mut table, ("state", "State", 1), |name| {
            Cell::text(states.get(name).copied())
        });
        Ok(table)
    })?;
    let mut faults = found.faults.clone();
    if let Ok(node) = faults.place("node") {
        faults.columns.swap(0, node);
        faults.columns.push(Column { key: "node_total", heading: "Node's total", rank: 1 });
        for row in &mut faults.rows {
            let key = [0, node].map(|place| row[place].clone().names().concat()).into();
            row.swap(0, node);
            row.push(Cell::of(Cell::Count, found.faults_by_node.get(&key).copied()));
        }
    }
    let mut suspects = found.suspects.clone();
    suspects.set_rank(&["driver", "vbios", "pci", "gpu", "serial", "recovery"], DATA_ONLY);
    suspects.set_rank(&["why"], 0);
    suspects
        .set_rank(&["failed_users", "failed_jobs", "jobs", "failure_pct", "fleet_failure_pct"], 2);
    let (none, studied) = (Source::Studies.none("There is none."), studies::dates(visit));
    let all = Grid::of(table, Source::Nodes.none("Slurm shows no node with GPUs."))
        .sortable(visit, "node")?
        .showing(200);
    let hint = format!(
        "Since {}, these failed or broke at over twice the rate of the other nodes.",
        studied.first
    );
    let parts = [
        failed_gpus(visit, |_| true)?,
        Part::grid("suspects", "Suspect nodes", Grid::of(suspects, none).showing(20))
            .hint(hint)
            .during(studied),
        Part::grid("faults", "Hardware faults", fault_grid(faults, none).showing(20))
            .hint(format!("Since {}", studied.first))
            .during(studied),
        forms::period(visit, Some(dates)),
        Part::grid("nodes", "All nodes", all).of_nodes().during(dates),
    ];
    Page::reply("Nodes", parts)
}

pub fn failed_gpus(visit: &Visit, is_wanted: impl Fn(&FailedGpu) -> bool) -> Result<Part, Refusal> {
    let mut table = per_cluster::table(visit, |cluster, _| {
        Ok(failed::table(&Vec::from_iter(
            cluster.moment.get().failed_gpus.iter().flatten().filter(|gpu| is_wanted(gpu)).cloned(),
        )))
    })?;
    table.set_rank(&["pci", "model", "driver", "vbios"], DATA_ONLY);
    table.set_rank(&["xid", "serial"], 2);
    let hint = if table.rows.is_empty() {
        ""
    } else {
        "Each stays here until it is reset, replaced or cleared."
    };
    Ok(Part::grid(
        "failed_gpus",
        "Failed GPUs",
        Grid::of(table, Source::Relay.none("None is known.")),
    )
    .hint(hint))
}

pub fn fault_grid(mut faults: Table, if_empty: IfEmpty) -> Grid {
    faults.set_rank(&["uuid", "first", "job_count"], DATA_ONLY);
    faults.set_rank(&["meaning"], 2);
    faults.hide_if_empty(&["meaning"]);
    Grid::of(faults, if_empty)
}
