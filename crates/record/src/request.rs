//! What a job asked for, and where its user wrote that. Advice is a change to this.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Tie;
use crate::units::is_false;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Request {
    /// The job's sizes as slurmctld had them, under the long names of sbatch's options. Memory is
    /// in MiB and time in minutes. The GPUs of `--gres` stand under `gpus-per-node`.
    pub sizes: BTreeMap<String, u64>,
    /// Which component of a heterogeneous job this is, counted from 0.
    pub component: Option<u32>,
    /// The type of GPU that the job asked for, if it named one.
    pub gpu_type: Option<String>,
    /// The nodes that the job excluded.
    pub exclude: Option<String>,
    /// The job's options go on the command line, as for srun, salloc and `sbatch --wrap`.
    #[serde(skip_serializing_if = "is_false")]
    pub inline: bool,
    /// The options for the job's size that were on the command line, as they were spelt.
    pub command: Option<Vec<String>>,
    pub script: Option<Script>,
    pub limits: Option<Limits>,
    /// This is absent unless the job was requeued.
    pub earlier: Option<EarlierAttempts>,
}

/// What a requeued job's earlier attempts used. A figure is absent unless all of them have it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct EarlierAttempts {
    /// How long they ran together.
    pub secs: Option<u64>,
    /// The highest peak of main memory, in bytes, summed over an attempt's nodes.
    pub hostmem: Option<u64>,
    /// The most GPUs that one of them used.
    pub used_gpus: Option<u64>,
}

/// What a job's script, or the command that was given to srun, says of the job's size.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Script {
    /// The options for the job's size in its `#SBATCH` lines, as they were spelt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// The same for each later component of a heterogeneous job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub later_options: Vec<Vec<String>>,
    /// It starts tasks with srun, mpirun or the like.
    #[serde(skip_serializing_if = "is_false")]
    pub launches: bool,
    /// The long names of the options to which those commands give values of their own.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub fixed: BTreeSet<String>,
    /// The first line that could depend on each size. This is absent if nobody looked for them.
    pub ties: Option<Vec<Tie>>,
    /// How long its idle sleeps take together, if it has some and that is known.
    pub sleep_secs: Option<u64>,
    pub purpose: Option<Purpose>,
}

/// What a job is for, if it doesn't just run a program to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// It answers requests.
    Server,
    /// Somebody works in it, as in a notebook or a shell.
    #[serde(other)]
    Interactive,
}

/// What slurm.conf allows in the job's partition, on a node like the job's first.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Limits {
    pub cpus: Option<u64>,
    pub mem_mib: Option<u64>,
    /// Slurm gives a job more cores if its memory for each is over this.
    pub mem_per_cpu_mib: Option<u64>,
    pub gpus: Option<u64>,
    /// This is absent where the partition has no time limit.
    pub minutes: Option<u64>,
    pub min_nodes: Option<u64>,
    /// How many nodes the partition has at least.
    pub nodes: u64,
    /// Every job of the partition gets whole nodes.
    #[serde(skip_serializing_if = "is_false")]
    pub whole_nodes: bool,
    /// The partition's types of GPU that are MIG profiles.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub mig: BTreeSet<String>,
}

impl Request {
    /// Cuts an option down to its flag if its value is a path or one of the user's variables.
    pub(crate) fn drop_names(&mut self) {
        let of_script = self
            .script
            .iter_mut()
            .flat_map(|script| [&mut script.options].into_iter().chain(&mut script.later_options));
        let texts = self.command.iter_mut().chain(of_script).flatten();
        for text in texts.filter(|text| text.contains(['/', '$'])) {
            let flag_end = if text.starts_with("--") { text.find(['=', ' ']) } else { Some(2) };
            *text = text.get(..flag_end.unwrap_or_default()).unwrap_or_default().to_owned();
        }
    }
}
