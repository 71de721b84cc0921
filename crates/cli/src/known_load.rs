//! The self-test's load, and the GPU that it ran on.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a load says that it did. This goes into a trace.
#[derive(Serialize, Deserialize)]
pub struct KnownLoad {
    pub tested: Tested,
    pub busy_ms: u32,
    pub mib: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tested {
    pub index: u64,
    pub uuid: String,
    pub model: Option<String>,
    pub driver: Option<String>,
}

impl fmt::Display for Tested {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.model.as_deref().unwrap_or("unknown model");
        let driver = self.driver.as_deref().unwrap_or("unknown");
        write!(f, "GPU {}: {model}, {}, driver {driver}", self.index, self.uuid)
    }
}
