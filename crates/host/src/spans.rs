//! The longest times in which something held, in constant space.

use gpuacct_record::Stretch;
use serde::{Deserialize, Serialize};

const KEPT: usize = 16;

/// Each is a start and an end in epoch milliseconds. The latest comes last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spans(Vec<(i64, i64)>);

impl Spans {
    /// The time joins the latest span if it follows on that, or if `bridges_gap` is set.
    pub fn add(&mut self, from_ms: i64, to_ms: i64, bridges_gap: bool) {
        match self.0.last_mut() {
            Some((_, until_ms)) if bridges_gap || *until_ms == from_ms => *until_ms = to_ms,
            _ => {
                self.0.sort_by_key(|(from, to)| from - to);
                self.0.truncate(KEPT - 1);
                self.0.push((from_ms, to_ms));
            }
        }
    }

    /// Gives each span's milliseconds in that stall.
    pub fn within(&self, stall: &Stretch) -> impl Iterator<Item = u64> {
        self.0
            .iter()
            .map(|&(from, to)| (to.min(stall.to_ms) - from.max(stall.from_ms)).max(0) as u64)
    }
}
