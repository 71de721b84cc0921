//! Finds the grants that a statement tells of.

use std::fs::File;
use std::path::Path;

use gpuacct_record::Period;
use gpuacct_slurm::accounts::AccountTree;
use gpuacct_slurm::sshare;
use gpuacct_views::calendar::day_of;
use gpuacct_views::grants::{self, Grant};

use crate::clusters::{Cluster, SLURMCTLD_LIMIT};
use crate::error::{Error, at, say};
use crate::origin::Origin;
use crate::site::Site;

/// Gives those that hold at some time in the period. `file` stands in for the site's own.
pub fn in_period(
    period: Period,
    file: Option<&Path>,
    tree: &AccountTree,
    origin: &Origin,
    site: &Site,
) -> Result<Vec<Grant>, Error> {
    let mut grants = Vec::new();
    if let Some(path) = file.or(site.config.staff.grants_file.as_deref()) {
        grants = grants::file::read(File::open(path).map_err(at(path))?).map_err(at(path))?;
        let is_unknown = |grant: &&Grant| origin.from.is_none() && !tree.has(&grant.account);
        grants.iter().filter(is_unknown).for_each(|grant| {
            say(format_args!("{}: Slurm has no account {}", path.display(), grant.account))
        });
    }
    let has_any = !grants.is_empty() || tree.limits().next().is_some();
    let clusters = if has_any { Cluster::all_of(origin, site) } else { Vec::new() };
    let is_here =
        |name: &String| clusters.is_empty() || clusters.iter().any(|cluster| cluster.name == *name);
    grants.retain(|grant| grant.cluster.as_ref().is_none_or(is_here));
    let day = day_of(period.end - 1, &site.zone).ok_or(Error::EmptyPeriod)?;
    for cluster in &clusters {
        let is_counted = cluster.rules.as_ref().is_some_and(|rules| rules.enforces_limits);
        let shares = is_counted
            .then(|| sshare::list(cluster.slurm("sshare", site), SLURMCTLD_LIMIT).ok())
            .flatten();
        let by_slurmctld = (cluster.rules.as_ref(), shares.as_deref().unwrap_or_default());
        grants.extend(grants::of_slurm(tree, &cluster.name, by_slurmctld, &site.config.staff, day));
    }
    grants.retain(|grant| grant.period(&site.zone).overlap(period).is_some());
    Ok(grants)
}
