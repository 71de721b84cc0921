//! Where the command runs: on which host, and in which of Slurm's jobs if in any.

use std::env;

use gpuacct_node::job::{Gpus, when_none_is_named};
use gpuacct_record::{ArrayTask, Job, JobId};
use gpuacct_slurm::HookEnv;
use gpuacct_slurm::gres::NodeGres;
use nix::unistd::{gethostname, getuid};

use crate::origin::own_name;

/// Slurm sets one of these at least for a job that has GPUs or shards on the node.
const GPU_VARIABLES: [&str; 6] = [
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_GPUS_ON_NODE",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
    "SLURM_SHARDS_ON_NODE",
];

pub struct Place {
    pub node: String,
    job: Option<JobId>,
}

fn text(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().into_owned())
}

fn number(name: &str) -> Option<u32> {
    text(name)?.parse().ok()
}

impl Place {
    /// The shell of an salloc has the job's id too, but is on none of its nodes.
    pub fn of_this_process() -> Self {
        let host = || gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let node = text("SLURMD_NODENAME");
        let job = number("SLURM_JOB_ID").filter(|_| node.is_some()).map(JobId);
        Self { node: node.unwrap_or_else(host), job }
    }

    /// Whether this is a job that Slurm gave none of the node's GPUs, though it may see them.
    pub fn is_denied_gpus(&self) -> bool {
        if self.job.is_none() || GPU_VARIABLES.iter().any(|name| text(name).is_some()) {
            return false;
        }
        let env = HookEnv {
            node: self.node.clone(),
            cluster: text("SLURM_CLUSTER_NAME").unwrap_or_default(),
            slurm_conf: env::var_os("SLURM_CONF").map(Into::into),
            ..HookEnv::default()
        };
        NodeGres::read(&env).is_ok_and(|gres| when_none_is_named(&gres, true) == Gpus::None)
    }

    /// Outside Slurm, the command stands for the job. Its arguments may hold secrets, so only its
    /// `name` is kept.
    pub fn job(&self, pid: u32, name: String) -> Job {
        let job = Job {
            id: JobId(pid),
            name: Some(name),
            cluster: self.node.clone(),
            user: own_name(),
            uid: Some(getuid().as_raw()),
            ..Job::default()
        };
        let Some(id) = self.job else { return job };
        let task = number("SLURM_ARRAY_JOB_ID").zip(number("SLURM_ARRAY_TASK_ID"));
        Job {
            id,
            array_task: task.map(|(array, task)| ArrayTask { array: JobId(array), task }),
            name: text("SLURM_JOB_NAME").or(job.name),
            cluster: text("SLURM_CLUSTER_NAME").unwrap_or_default(),
            account: text("SLURM_JOB_ACCOUNT"),
            partition: Some(text("SLURM_JOB_PARTITION").unwrap_or_else(|| "?".to_owned())),
            qos: text("SLURM_JOB_QOS"),
            ..job
        }
    }

    /// Whether the job has other nodes too, which can't be measured from here.
    pub fn is_one_of_many(&self) -> bool {
        self.job.is_some() && number("SLURM_JOB_NUM_NODES") > Some(1)
    }
}
