//! The node as Slurm knows it.

use gpuacct_slurm::Installation;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThisNode {
    pub name: String,
    pub cluster: String,
    pub slurm: Installation,
}
