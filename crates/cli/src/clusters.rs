//! What Slurm's other commands tell about the clusters that `-M` names, or else about this one.

use std::process::Command;
use std::time::Duration;

use gpuacct_record::Period;
use gpuacct_slurm::sacctmgr::{self, Settings};
use gpuacct_slurm::sinfo::{self, GpuNode};
use gpuacct_slurm::usage_rules::UsageRules;
use gpuacct_views::demand::Supply;

use crate::origin::{Origin, own_name};
use crate::site::{SACCTMGR_LIMIT, Site};
use crate::this_node;

pub const SLURMCTLD_LIMIT: Duration = Duration::from_secs(10);

pub struct Cluster {
    pub name: String,
    is_local: bool,
    /// They are unknown if its slurmctld gives no answer.
    pub rules: Option<UsageRules>,
}

impl Cluster {
    /// A dump may be from anywhere, so it has none.
    pub fn all_of(origin: &Origin, site: &Site) -> Vec<Self> {
        let names = match &origin.clusters[..] {
            _ if origin.from.is_some() => Vec::new(),
            [] => vec![String::new()],
            names if names.iter().any(|name| name == "all" || name == "-1") => {
                sacctmgr::clusters(site.slurm("sacctmgr"), SACCTMGR_LIMIT).unwrap_or_default()
            }
            names => names.iter().map(|name| name.to_lowercase()).collect(),
        };
        let cluster = |name: String| {
            let mut cluster = Self { is_local: name.is_empty(), name, rules: None };
            cluster.rules = UsageRules::ask(cluster.slurm("scontrol", site), SLURMCTLD_LIMIT).ok();
            if cluster.is_local {
                cluster.name = cluster.rules.as_ref().map_or_else(
                    || this_node::find(&site.config).cluster,
                    |rules| rules.cluster.clone(),
                );
            }
            cluster
        };
        names.into_iter().map(cluster).collect()
    }

    pub fn slurm(&self, program: &str, site: &Site) -> Command {
        let mut command = site.slurm(program);
        command.args((!self.is_local).then(|| format!("--clusters={}", self.name)));
        command
    }

    pub fn gpu_nodes(&self, site: &Site) -> Option<Vec<GpuNode>> {
        self.rules
            .as_ref()
            .and_then(|_| sinfo::gpu_nodes(self.slurm("sinfo", site), SLURMCTLD_LIMIT).ok())
    }

    /// If a part is unknown, it adds a sentence to `doubts`.
    pub fn supply(&self, period: Period, site: &Site, doubts: &mut Vec<String>) -> Supply {
        let days = site.now.timestamp().as_second().abs_diff(period.start) / 86_400 + 1;
        let events =
            sacctmgr::node_events(site.slurm("sacctmgr"), Some(&self.name), days, SACCTMGR_LIMIT)
                .ok();
        let (name, nodes) = (&self.name, self.gpu_nodes(site));
        doubts.extend(nodes.is_none().then(|| {
            format!("How many GPUs {name} has is unknown, since its slurmctld gave no answer.")
        }));
        doubts.extend(events.is_none().then(|| {
            format!("Nodes of {name} that were down count as free, since sacctmgr lists no events.")
        }));
        Supply {
            cluster: name.clone(),
            nodes: nodes.unwrap_or_default(),
            events: events.unwrap_or_default(),
        }
    }
}

/// Which jobs sacct can't show the caller.
#[derive(Default)]
pub struct Sight {
    /// If Slurm hides others' jobs, the caller sees those of just these accounts.
    pub only_accounts: Option<Vec<String>>,
    /// slurmdbd may have purged the jobs that ended before this.
    pub purged_before: Option<i64>,
}

impl Sight {
    pub fn of(origin: &Origin, site: &Site) -> Self {
        let ask = || Settings::ask(site.slurm("sacctmgr"), SACCTMGR_LIMIT).ok();
        let Some(settings) = origin.from.is_none().then(ask).flatten() else {
            return Self::default();
        };
        let hides_jobs = settings.values("PrivateData").any(|hidden| hidden.contains("job"));
        let role = || {
            sacctmgr::role(site.slurm("sacctmgr"), &own_name(), SACCTMGR_LIMIT).unwrap_or_default()
        };
        let is_slurm =
            || settings.values("SlurmUser").any(|user| user.split('(').next() == Some(&own_name()));
        Self {
            only_accounts: (hides_jobs && !is_slurm())
                .then(role)
                .filter(|role| !role.is_staff)
                .map(|role| role.accounts),
            purged_before: settings
                .keeps_jobs_secs()
                .map(|secs| site.now.timestamp().as_second().saturating_sub(secs)),
        }
    }

    pub fn doubts(&self, period: Period) -> Vec<String> {
        let doubts = [
            (
                self.only_accounts.is_some(),
                "Slurm shows you only your own jobs and those of the accounts that you coordinate, so all others are missing.",
            ),
            (
                self.purged_before > Some(period.start),
                "slurmdbd may have purged some of this period's jobs, by PurgeJobAfter.",
            ),
        ];
        doubts.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.to_owned()).collect()
    }
}
