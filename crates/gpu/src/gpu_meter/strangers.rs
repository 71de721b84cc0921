//! What is known of other people's programs, on a GPU that anybody may use.

use serde::{Deserialize, Serialize};

/// Others' work up to this share takes nothing from the job, and hardly shows in the power.
pub const SLIGHT_PCT: u64 = 5;

/// This is part of the checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Strangers {
    /// Anybody may use this GPU.
    pub may_come: bool,
    /// One has come or worked since the start, so a process that was never seen may be theirs too.
    pub were_met: bool,
    /// One whom the driver doesn't name is there now.
    pub is_unnamed: bool,
    /// They worked in the last interval.
    pub are_working: bool,
    pub busy_us: u64,
    pub all_us: u64,
}

impl Strangers {
    /// Whether they worked so much that the job can't be blamed for the time that it left unused.
    pub fn took_much(&self) -> bool {
        self.busy_us * 100 > self.all_us * SLIGHT_PCT
    }
}
