//! What a GPU did between two readings, and how much it has worked lately.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const MINUTE_US: i64 = 60_000_000;
const RECENT_MINUTES: i64 = 10;

/// What one GPU did for this job between two readings. The numbers are its utilisation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Load {
    Idle,
    /// It read 0 %, but a process opened or closed it, and that may have run kernels.
    Visited,
    /// It read 0 %, but it is only sampled and a process has it open.
    Open,
    Waiting(u64),
    Working(u64),
    /// It has failed, and can do nothing more.
    Lost,
    #[default]
    Unknown,
}

/// One GPU's working and measured milliseconds. This is part of the checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkingTime {
    so_far_ms: (u64, u64),
    /// Each of the last minutes has its number, and those two times.
    minutes: VecDeque<(i64, u64, u64)>,
}

impl WorkingTime {
    pub fn add(&mut self, (from_us, to_us): (i64, i64), load: Load) {
        let (us, minute) = (to_us.abs_diff(from_us), to_us.div_euclid(MINUTE_US));
        self.minutes.retain(|&(then, ..)| then > minute - RECENT_MINUTES);
        let working_ms = match load {
            Load::Working(pct) => us * pct / 100_000,
            Load::Idle | Load::Visited | Load::Open | Load::Waiting(_) => 0,
            Load::Lost | Load::Unknown => return,
        };
        self.so_far_ms = (self.so_far_ms.0 + working_ms, self.so_far_ms.1 + us / 1000);
        match self.minutes.back_mut().filter(|last| last.0 == minute) {
            Some(last) => *last = (minute, last.1 + working_ms, last.2 + us / 1000),
            None => self.minutes.push_back((minute, working_ms, us / 1000)),
        }
    }

    pub fn so_far_ms(&self) -> Option<(u64, u64)> {
        Some(self.so_far_ms).filter(|&(_, measured)| measured > 0)
    }

    /// Gives the times of the last ten minutes.
    pub fn recent_ms(&self) -> Option<(u64, u64)> {
        let minutes = self.minutes.iter().map(|&(_, working, all)| (working, all));
        minutes.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).filter(|&(_, all)| all > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recent_share_forgets_all_before_the_last_ten_minutes() {
        let recent_ms = |later: [Load; 2]| {
            let mut time = WorkingTime::default();
            let loads = [vec![Load::Working(100); 3599], vec![later[0]; 300], vec![later[1]; 300]];
            for (secs, load) in (0..).zip(loads.concat()) {
                time.add((secs * 1_000_000, (secs + 1) * 1_000_000), load);
            }
            time.recent_ms()
        };
        assert_eq!(recent_ms([Load::Working(40), Load::Idle]), Some((120_000, 600_000)));
        assert_eq!(recent_ms([Load::Unknown; 2]), None);
    }
}
