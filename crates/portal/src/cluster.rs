//! What the portal knows of one of the clusters that it serves.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use gpuacct_protocol::failed::FailedGpu;
use gpuacct_slurm::sacctmgr::NodeEvent;
use gpuacct_slurm::sinfo::GpuNode;
use gpuacct_slurm::sshare::Share;
use gpuacct_slurm::usage_rules::UsageRules;
use gpuacct_views::mig::Plan;
use gpuacct_views::table::Table;

use crate::fact::Fact;
use crate::site::Site;

/// This is the number of the cluster of the portal's own host.
pub const HOME: u32 = 0;

pub struct Cluster {
    pub number: u32,
    /// The home cluster has none here, since Slurm's commands need none for it.
    pub other_name: Option<String>,
    pub rules: Fact<UsageRules>,
    pub shares: Fact<Vec<Share>>,
    pub events: Fact<Vec<NodeEvent>>,
    pub nodes: Fact<Vec<GpuNode>>,
    /// The queue itself is on its index.
    pub queue: Fact<()>,
    pub moment: Fact<Moment>,
    pub studies: Fact<Studies>,
    /// It has a row for each partition and hour.
    pub last_day: Fact<Table>,
}

/// The cluster at the last look.
#[derive(Default)]
pub struct Moment {
    pub gpus: Table,
    /// This is unknown without the relay.
    pub failed_gpus: Option<Vec<FailedGpu>>,
    pub waiting: Table,
}

/// What takes a pass over the last weeks' jobs.
#[derive(Default)]
pub struct Studies {
    pub suspects: Table,
    pub faults: Table,
    /// A node is known by its cluster and its name.
    pub faults_by_node: BTreeMap<(String, String), u64>,
    pub mig_profiles: Table,
    pub mig_plans: Vec<Plan>,
    /// These are the keys of the most wasteful jobs that fit an instance, the worst first.
    pub mig_candidates: Vec<i64>,
    pub interventions: Vec<String>,
    pub demand: Table,
}

impl Cluster {
    pub fn open(number: u32, other_name: Option<String>, folder: &Path) -> Self {
        let file = |name| {
            folder.join(if number == HOME {
                format!("{name}.json")
            } else {
                format!("{name}-{number}.json")
            })
        };
        Self {
            number,
            other_name,
            rules: Fact::kept_in(file("rules")),
            shares: Fact::kept_in(file("shares")),
            events: Fact::kept_in(file("events")),
            nodes: Fact::kept_in(file("nodes")),
            queue: Fact::kept_in(file("queue")),
            moment: Fact::default(),
            studies: Fact::default(),
            last_day: Fact::default(),
        }
    }

    /// The home cluster's is empty until its slurmctld has first answered.
    pub fn name(&self) -> String {
        self.other_name.clone().unwrap_or_else(|| self.rules.get().cluster.clone())
    }

    pub fn slurm(&self, site: &Site, program: &str) -> Command {
        let mut command = site.slurm(program);
        command.args(self.other_name.as_ref().map(|name| format!("--clusters={name}")));
        command
    }
}
