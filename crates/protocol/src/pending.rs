//! A record that waits in the spool, with what is needed to find its job's row.

use std::path::PathBuf;

use gpuacct_record::{ArrayTask, Js1, Record};
use gpuacct_slurm::sacct::Attempt;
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
}

/// What a job's row in slurmdbd adds to its report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub record: Record,
    pub state: String,
    pub end: Option<i64>,
    pub array_task: Option<ArrayTask>,
    /// Another attempt has begun, and has the job's output file.
    pub superseded: bool,
}
