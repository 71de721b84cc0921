//! The node's clocks.

use std::time::{Duration, UNIX_EPOCH};

use nix::time::{ClockId, clock_gettime};

/// All of a node's processes share this clock, and nobody can set it.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default()
}

/// This clock may be stepped, so it is only for comparing with times from elsewhere.
pub fn epoch_secs() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64)
}
