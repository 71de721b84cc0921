//! Learns what a GPU draws while a program has it open and runs no kernel.
//!
//! The driver's power is a mean over about a second, so it reads high just after work. After a
//! longer rest a GPU may lower its clocks, and read far less than it would in a wait. So each rest
//! gives one figure: its first steady power.

use serde::{Deserialize, Serialize};

/// This long after its first idle reading, a GPU's power no longer shows the work before.
const SETTLING_US: u64 = 2_000_000;
/// Power is steady if so many readings over so long differ by so little.
const STEADY_READINGS: u64 = 3;
const STEADY_US: u64 = 1_000_000;
const STEADY_PCT: u64 = 5;
const RESTS_KEPT: usize = 5;

/// This is part of the checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldPower {
    /// The figures of the latest rests.
    seen_mw: Vec<u64>,
    rest: Option<Rest>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Rest {
    /// The time since its first reading.
    us: u64,
    level: Option<Level>,
    has_given_figure: bool,
}

/// Readings in a row that lie close together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Level {
    since_us: u64,
    readings: u64,
    least_mw: u64,
    most_mw: u64,
}

impl HeldPower {
    /// `resting_mw` is the reading's power, if the GPU was held and idle.
    pub fn add(&mut self, resting_mw: Option<u64>, span_us: u64) {
        let Some(mw) = resting_mw else { return self.rest = None };
        let Some(rest) = &mut self.rest else { return self.rest = Some(Rest::default()) };
        rest.us += span_us;
        if rest.has_given_figure || rest.us < SETTLING_US {
            return;
        }
        let anew = Level { since_us: rest.us, readings: 1, least_mw: mw, most_mw: mw };
        let level = rest.level.and_then(|level| level.with(mw)).unwrap_or(anew);
        rest.level = Some(level);
        if level.readings >= STEADY_READINGS && rest.us - level.since_us >= STEADY_US {
            rest.has_given_figure = true;
            self.seen_mw.insert(0, level.least_mw);
            self.seen_mw.truncate(RESTS_KEPT);
        }
    }

    /// Gives the median. Of two it takes the lower, by which less counts as waiting.
    pub fn mw(&self) -> Option<u64> {
        let mut seen_mw = self.seen_mw.clone();
        seen_mw.sort_unstable();
        seen_mw.get(seen_mw.len().checked_sub(1)? / 2).copied()
    }
}

impl Level {
    fn with(self, mw: u64) -> Option<Self> {
        let (least_mw, most_mw) = (self.least_mw.min(mw), self.most_mw.max(mw));
        let level = Self { readings: self.readings + 1, least_mw, most_mw, ..self };
        (most_mw * 100 <= least_mw * (100 + STEADY_PCT)).then_some(level)
    }
}
