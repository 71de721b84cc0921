//! Lines of a job's script that could depend on the job's sizes.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// A line that could break if the job had other sizes.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Tie {
    /// This is absent for the command that was given to srun or salloc.
    pub line: Option<u32>,
    pub by: TiedBy,
    pub size: TiedSize,
}

/// What such a line does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum TiedBy {
    /// It picks GPUs or cores by their numbers.
    Devices,
    /// It spells out a number that could be a size.
    Count,
    /// It reads a size from Slurm's variables, or asks a command for one.
    Query,
    /// It starts a program in the background.
    Background,
    /// It hands over to a script or a launcher.
    HandOver,
    /// gpuacct can't follow it.
    #[serde(other)]
    Unclear,
}

/// What such a line could depend on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum TiedSize {
    /// The job's GPUs, nodes and tasks.
    Layout,
    Cores,
    Memory,
    Time,
    /// Any of these.
    #[serde(other)]
    Any,
}
