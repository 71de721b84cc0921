//! The node's clocks.

use std::time::{Duration, UNIX_EPOCH};

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// All of a node's processes share this clock, and nobody can set it.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default()
}

/// This clock may be stepped, so it is only for comparing with times from elsewhere.
pub fn epoch_secs() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64)
}

/// A clock that starts at the wall clock's time and then runs steadily. It is valid across
/// processes, until the node reboots.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clock {
    boot_us: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Now {
    pub us: i64,
    /// How far the wall clock, which the driver uses, has been stepped ahead.
    pub skew_us: i64,
}

impl Now {
    pub fn ms(self) -> i64 {
        self.us.div_euclid(1000)
    }

    pub fn secs(self) -> i64 {
        self.us.div_euclid(1_000_000)
    }
}

impl Clock {
    pub fn start() -> Self {
        Self { boot_us: wall_minus_uptime_us() }
    }

    pub fn now(self) -> Now {
        Now {
            skew_us: wall_minus_uptime_us() - self.boot_us,
            us: self.boot_us + read_us(ClockId::CLOCK_BOOTTIME),
        }
    }
}

/// Being preempted between the two readings would look like a step, so the best of three counts.
fn wall_minus_uptime_us() -> i64 {
    let once = || read_us(ClockId::CLOCK_REALTIME) - read_us(ClockId::CLOCK_BOOTTIME);
    once().max(once()).max(once())
}

fn read_us(clock: ClockId) -> i64 {
    let time = clock_gettime(clock).expect("Linux has had these clocks since 2.6.39");
    time.tv_sec() * 1_000_000 + time.tv_nsec() / 1000
}
