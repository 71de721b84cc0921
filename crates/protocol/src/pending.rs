//! A record that waits in the spool, with what is needed to find its job's row.

use std::path::PathBuf;

use gpuacct_record::{Edges, JobId, Js1, Record};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub v: u32,
    pub attempt: Attempt,
    pub slurm_conf: Option<PathBuf>,
    pub record: Record,
    /// This is there only where the site asks for JS1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub js1: Option<Js1>,
    /// No other job was seen on any of the job's nodes, so their energy is the job's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
    #[serde(default, skip_serializing_if = "Edges::is_empty")]
    pub edges: Edges,
}

/// One run of a job, as a node saw it. Times are epoch seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub cluster: String,
    pub job: JobId,
    pub uid: u32,
    pub node: String,
    /// The start by slurmctld's clock, if Slurm tells it.
    pub start: Option<i64>,
    /// This is unknown when the node saw only the epilog.
    pub prolog: Option<i64>,
    pub epilog: i64,
}
