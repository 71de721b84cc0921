//! What slurmd tells a prolog or epilog, captured once and passed on as a value.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::FromStr;

use gpuacct_record::{Job, JobId};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Slurm lists a job's GPUs in those of these variables that gres.conf's flags ask for.
const GPU_LISTS: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookEnv {
    pub job: JobId,
    /// Slurm gives this from 26.05 on, and names cgroups by it.
    pub sluid: Option<String>,
    /// It is the first component of a heterogeneous job.
    pub leads_components: bool,
    pub uid: u32,
    pub gid: u32,
    pub user: String,
    pub cluster: String,
    pub node: String,
    pub node_list: String,
    /// The CPUs of each node, in a form such as `72(x2),36`.
    pub cpus_per_node: Option<String>,
    /// The job was given whole nodes. Slurm tells this from 26.05 on.
    pub exclusive: bool,
    pub account: Option<String>,
    pub partition: Option<String>,
    /// The job's start by slurmctld's clock. Slurm tells this from 23.02 on.
    pub start: Option<i64>,
    /// It may differ between one attempt's prolog and epilog.
    pub restarts: Option<u32>,
    pub slurm_conf: Option<PathBuf>,
    /// Positions in Slurm's list of this node's GPUs.
    pub gpu_positions: Vec<u32>,
    /// The same GPUs, where Slurm names them by UUID.
    pub gpu_uuids: Vec<String>,
    /// The plugin saw that the job's srun or salloc shows Slurm's messages on a terminal.
    #[serde(default)]
    pub is_on_terminal: bool,
    /// The folder, the patterns and the comment are the user's bytes, which need not be UTF-8.
    pub work_dir: Vec<u8>,
    pub stdout_pattern: Option<Vec<u8>>,
    pub stderr_pattern: Option<Vec<u8>>,
    pub comment: Vec<u8>,
}

impl HookEnv {
    pub fn capture() -> Result<Self, Error> {
        let is_uuid = |name: &String| name.starts_with("GPU-") || name.starts_with("MIG-");
        let uuids = |name| list(name).into_iter().filter(is_uuid).collect::<Vec<_>>();
        let gpu_uuids = GPU_LISTS.into_iter().map(uuids).find(|uuids| !uuids.is_empty());
        let positions = list("SLURM_JOB_GPUS").into_iter().map(|text| text.parse());
        Ok(Self {
            job: JobId(required("SLURM_JOB_ID")?),
            sluid: optional("SLURM_JOB_SLUID"),
            leads_components: optional::<u32>("SLURM_HET_JOB_ID")
                == Some(required("SLURM_JOB_ID")?),
            uid: required("SLURM_JOB_UID")?,
            gid: required("SLURM_JOB_GID")?,
            user: optional("SLURM_JOB_USER").unwrap_or_default(),
            cluster: required("SLURM_CLUSTER_NAME")?,
            node: required("SLURMD_NODENAME")?,
            node_list: required("SLURM_NODELIST")?,
            cpus_per_node: optional("SLURM_JOB_CPUS_PER_NODE"),
            exclusive: env::var("SLURM_JOB_EXCLUSIVE").is_ok_and(|value| value == "NODE"),
            account: optional("SLURM_JOB_ACCOUNT"),
            partition: optional("SLURM_JOB_PARTITION"),
            start: optional("SLURM_JOB_START_TIME").filter(|&start| start > 0),
            restarts: optional("SLURM_JOB_RESTART_COUNT"),
            slurm_conf: env::var_os("SLURM_CONF").map(PathBuf::from),
            gpu_positions: (positions.collect::<Result<_, _>>())
                .map_err(|_| Error::Environment("SLURM_JOB_GPUS"))?,
            gpu_uuids: gpu_uuids.unwrap_or_default(),
            is_on_terminal: env::var("SPANK_GPUACCT_TERMINAL").is_ok_and(|value| value == "1"),
            work_dir: bytes("SLURM_JOB_WORK_DIR").unwrap_or_default(),
            stdout_pattern: bytes("SLURM_JOB_STDOUT"),
            stderr_pattern: bytes("SLURM_JOB_STDERR"),
            comment: bytes("SLURM_JOB_COMMENT").unwrap_or_default(),
        })
    }

    /// Gives as much of the job's description as a hook is told.
    pub fn to_job(&self) -> Job {
        Job {
            id: self.job,
            cluster: self.cluster.clone(),
            user: self.user.clone(),
            account: self.account.clone(),
            partition: self.partition.clone(),
            start: self.start,
            ..Job::default()
        }
    }

    /// Counts the CPUs allocated on all nodes.
    pub fn cpus(&self, nodes: u32) -> Option<u64> {
        (0..nodes).map(|position| self.cpus_at(position)).sum()
    }

    /// Counts the CPUs allocated on the node at this position of the node list.
    pub fn cpus_at(&self, mut position: u32) -> Option<u64> {
        for group in self.cpus_per_node.as_ref()?.split(',') {
            let group = group.trim_end_matches(')');
            let (cpus, nodes) = group.split_once("(x").unwrap_or((group, "1"));
            match position.checked_sub(nodes.parse().ok()?) {
                Some(later) => position = later,
                None => return cpus.parse().ok(),
            }
        }
        None
    }
}

fn optional<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok().filter(|text| !text.is_empty())?;
    text.parse().ok()
}

fn required<T: FromStr>(name: &'static str) -> Result<T, Error> {
    optional(name).ok_or(Error::Environment(name))
}

fn list(name: &str) -> Vec<String> {
    let text: String = optional(name).unwrap_or_default();
    text.split_terminator(',').map(str::to_owned).collect()
}

fn bytes(name: &str) -> Option<Vec<u8>> {
    env::var_os(name).map(OsString::into_vec)
}
