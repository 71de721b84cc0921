//! What clients say to the server: a line of JSON each way.

use std::collections::BTreeSet;

use clap::Subcommand;
use serde::{Deserialize, Serialize};

use crate::amd::Damage;
use crate::profile::Profile;
use crate::spec::{GpuSpec, Pids};

pub const SOCKET: &str = "/run/gpusim.sock";

/// A GPU by its index on the node, or one of its MIG instances.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub gpu: usize,
    pub instance: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Hardware,
    Attach { unit: Unit, mps_client: bool },
    Allocate { bytes: u64 },
    Run { profile: Profile, pct: u64, us: i64 },
    Nvml { function: String, unit: Option<Unit>, arguments: Vec<u64>, spent: Spent },
    Control(Control),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Hardware(Vec<GpuSpec>),
    Values(Vec<u64>),
    Error(u32),
    /// Ask again until the answer is another.
    Hang,
    Stick,
    Crash,
    Status(Status),
}

/// What a process has spent inside the library, which a benchmark sets aside.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spent {
    pub cpu_ns: u64,
    pub wake_ups: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Processes that have NVML open.
    pub monitors: usize,
    /// The GPUs that those hold, which can't be reset.
    pub held_gpus: BTreeSet<usize>,
    /// Processes on a GPU.
    pub contexts: usize,
    pub accounting_on: Vec<bool>,
    pub settings_changed: u64,
    pub calls: u64,
    pub functions_called: Vec<String>,
    pub last_spent: Spent,
}

/// A FUNCTION is one of NVML's, or `all`.
#[derive(Clone, Debug, Serialize, Deserialize, Subcommand)]
pub enum Control {
    /// Print the driver's state as JSON
    Status,
    /// Make a function return an NVML error code
    Fail { function: String, code: u32 },
    /// Make a function succeed with all ones, NVML's "not available"
    Sentinel { function: String },
    /// Make a function hang until `heal`
    Hang { function: String },
    /// Make a function hang beyond the reach of signals (needs the cgroup v1 freezer)
    Stick { function: String },
    /// Make a function crash its caller
    Crash { function: String },
    /// Make all functions behave again
    Heal,
    /// Drop a GPU off the bus
    Lose { gpu: usize },
    /// Hold a GPU's clock at this share of its top clock
    Slow { gpu: usize, pct: u64 },
    /// Raise an Xid error
    Xid {
        gpu: usize,
        code: u64,
        /// The number of the MIG instance that it is attributed to, from 1
        #[arg(long)]
        instance: Option<u32>,
    },
    /// Add to one of NVML's field values
    Count { gpu: usize, field: u64, amount: u64 },
    /// Set a GPU's counters back, as reloading the driver does
    ResetCounters { gpu: usize },
    /// Reset a GPU, which sets its counters back, turns accounting mode off and brings it back if it
    /// is lost. It fails while any process holds the GPU
    Reset { gpu: usize },
    /// Clear the accounting buffer, as another tool would
    Clear { gpu: usize },
    /// Turn accounting mode off, as another tool would
    AccountingOff { gpu: usize },
    /// Spoil an AMD GPU's table, or mend it if no damage is named
    Spoil { gpu: usize, damage: Option<Damage> },
    /// Set an AMD GPU's counts of errors
    Errors { gpu: usize, corrected: u64, uncorrected: u64 },
    /// Set how all GPUs name their processes
    Pids {
        #[arg(value_name = "own|hidden|foreign|NUMBER")]
        pids: Pids,
    },
}
