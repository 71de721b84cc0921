//! The sum of counters that come and go, as those of a job's steps do.

use std::collections::BTreeMap;

use gpuacct_record::units::add_known;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counters {
    gone: Option<u64>,
    current: BTreeMap<u64, u64>,
}

impl Counters {
    /// Each reading is a counter's id and its value. A counter that is not among them has ended.
    pub fn update(&mut self, readings: impl IntoIterator<Item = (u64, u64)>) {
        let mut earlier = std::mem::replace(&mut self.current, readings.into_iter().collect());
        for (key, value) in &mut self.current {
            *value = earlier.remove(key).unwrap_or_default().max(*value);
        }
        self.gone = earlier.into_values().map(Some).fold(self.gone, add_known);
    }

    pub fn total(&self) -> Option<u64> {
        self.current.values().copied().map(Some).fold(self.gone, add_known)
    }
}
