//! Roles, accounts, grants, fair shares and nodes' events, which change slowly.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use gpuacct_os::log;
use gpuacct_slurm::accounts::AccountTree;
use gpuacct_slurm::usage_rules::UsageRules;
use gpuacct_slurm::{sacctmgr, sshare};
use gpuacct_views::grants::{self, Grant};

use crate::portal::Portal;

pub const EVENT_DAYS: u64 = 90;
const LIMIT: Duration = Duration::from_secs(60);
const ROLES_EVERY: u64 = 2;
/// slurmctld works shares out every five minutes by default.
const THE_REST_EVERY: u64 = 10;

/// Asks slurmdbd. `round` counts from 0.
pub fn of_slurmdbd(portal: &Portal, round: u64) {
    let Portal { site, roles, accounts, grants, .. } = portal;
    site.reload();
    if let Err(error) = portal.notes_db.erase_deleted_notes(crate::site::now()) {
        log::once("notes", format_args!("can't erase deleted notes: {error}"));
    }
    grants.learn(site.config().staff.grants_file.as_deref().map_or(Ok(Vec::new()), read_grants));
    if round.is_multiple_of(ROLES_EVERY) {
        accounts.learn_and_save(AccountTree::ask(site.slurm("sacctmgr"), LIMIT).map(|mut tree| {
            tree.remember(&accounts.get());
            tree
        }));
        usage_factors(portal);
        roles.learn_and_save(sacctmgr::roles(site.slurm("sacctmgr"), None, LIMIT));
    }
}

pub fn usage_factors(Portal { site, usage_factors, .. }: &Portal) {
    usage_factors.learn_and_save(sacctmgr::usage_factors(site.slurm("sacctmgr"), LIMIT));
    site.set_usage_factors(&usage_factors.get());
}

fn read_grants(path: &Path) -> Result<Vec<Grant>, String> {
    let read = || grants::file::read(File::open(path)?);
    read().map_err(|error| format!("{}: {error}", path.display()))
}

/// Asks about each cluster. A slurmctld that is down must not hold up the roles, so this has a
/// thread of its own.
pub fn of_clusters(portal: &Portal, round: u64) {
    let (site, home, is_due) = (&portal.site, portal.home(), round.is_multiple_of(THE_REST_EVERY));
    if is_due || home.rules.age().as_of.is_none() {
        home.rules.learn_and_save(UsageRules::ask(site.slurm("scontrol"), LIMIT));
    }
    if !is_due {
        return;
    }
    let mut others = sacctmgr::clusters(site.slurm("sacctmgr"), LIMIT).unwrap_or_default();
    others.retain(|name| !home.name().is_empty() && *name != home.name());
    if let Err(error) = portal.serve(&others) {
        log::once("clusters", format_args!("can't note the other clusters: {error}"));
    }
    for cluster in portal.clusters() {
        let name = cluster.other_name.as_deref();
        cluster.events.learn_and_save(sacctmgr::node_events(
            site.slurm("sacctmgr"),
            name,
            EVENT_DAYS,
            LIMIT,
        ));
        cluster.shares.learn_and_save(sshare::list(cluster.slurm(site, "sshare"), LIMIT));
        if name.is_some() {
            cluster.rules.learn_and_save(UsageRules::ask(cluster.slurm(site, "scontrol"), LIMIT));
        }
    }
}
