//! Tables of things whose names repeat from cluster to cluster.

use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};

use crate::cluster::Cluster;
use crate::error::Refusal;
use crate::visit::Visit;

/// Joins the table of each chosen cluster, and names the cluster in a last column. `make` also gets
/// the cluster as a choice of sums takes it.
pub fn table(
    visit: &Visit,
    mut make: impl FnMut(&Cluster, &[(u32, String)]) -> Result<Table, Refusal>,
) -> Result<Table, Refusal> {
    let (mut all, rank) = (Table::default(), if visit.clusters.len() > 1 { 0 } else { DATA_ONLY });
    for (cluster, named) in visit.clusters.iter().zip(visit.cluster_names.chunks(1)) {
        let mut own = make(cluster, named)?;
        // One that the portal has not heard from has no columns yet.
        own.columns.extend((!own.columns.is_empty()).then_some(Column {
            key: "cluster",
            heading: "Cluster",
            rank,
        }));
        own.rows.iter_mut().for_each(|row| row.push(Cell::text(Some(&named[0].1))));
        all.append(own);
    }
    Ok(all)
}
