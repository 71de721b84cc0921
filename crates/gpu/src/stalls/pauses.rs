//! Finds a regular beat among a node's stalls.

use gpuacct_record::{Beat, Stretch};
use serde::{Deserialize, Serialize};

const FEWEST_BEATS: u64 = 4;
/// In a beat, the times between pauses have a standard deviation of this share at most.
const BEAT_TOLERANCE: f64 = 0.25;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pauses {
    count: u64,
    total_ms: u64,
    first_ms: i64,
    last_ms: i64,
    /// The squares of the seconds from one pause to the next, added up.
    squares: f64,
}

impl Pauses {
    /// A stall that `goes_on` began where the last one ended, so the two are one pause.
    pub fn add(&mut self, stall: &Stretch, goes_on: bool) {
        self.total_ms += stall.length_ms();
        if goes_on {
            return;
        }
        if self.count == 0 {
            (self.first_ms, self.last_ms) = (stall.from_ms, stall.from_ms);
        }
        self.squares += (stall.from_ms.abs_diff(self.last_ms) as f64 / 1000.0).powi(2);
        (self.count, self.last_ms) = (self.count + 1, stall.from_ms);
    }

    pub fn beat(&self) -> Option<Beat> {
        let Self { count, total_ms, first_ms, last_ms, squares } = *self;
        let gaps = count.checked_sub(1).filter(|_| count >= FEWEST_BEATS)? as f64;
        let mean = last_ms.abs_diff(first_ms) as f64 / 1000.0 / gaps;
        let is_regular = squares / gaps - mean * mean <= (mean * BEAT_TOLERANCE).powi(2);
        is_regular.then_some(Beat {
            paused_secs: total_ms / 1000,
            pauses: count,
            every_secs: mean.round() as u64,
        })
    }
}
