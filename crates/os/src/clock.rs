//! The one clock that all of a node's processes share, and that nobody can set.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default()
}
