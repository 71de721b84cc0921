//! What a site wants done about a failed GPU, and whom it wants told.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    pub drain: bool,
    pub max_drained: Option<u64>,
    /// This counts only together with `drain`.
    pub requeue: bool,
    pub dry_run: bool,
}

impl Faults {
    /// Says how many of a cluster's nodes gpuacct may have drained at one time.
    pub fn most_drained(&self, nodes: u64) -> u64 {
        self.max_drained.unwrap_or((nodes * 2 / 100).max(2))
    }

    pub fn requeues(&self) -> bool {
        self.drain && self.requeue
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notify {
    /// These addresses get a mail for each failed GPU.
    pub staff: Vec<String>,
    /// This gets each event as JSON on its standard input.
    pub program: Option<PathBuf>,
    pub limit: Duration,
}

impl Default for Notify {
    fn default() -> Self {
        Self { staff: Vec::new(), program: None, limit: Duration::from_secs(10) }
    }
}
