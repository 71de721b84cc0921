//! The one rule for when GPUs have stalled: for how long they have done no work, apart from blips.
//!
//! A job may be cancelled on these figures. So any reading that is missing or shared ends a stall.

use gpuacct_record::OpenStall;
use serde::{Deserialize, Serialize};

use crate::load::Load;

/// However long a GPU has been idle, more work than this in one go is no blip.
const LONGEST_BLIP_US: u64 = 4_000_000;
/// A busy reading counts for at least this much, so that light but steady work is never a blip.
const LEAST_BUSY_PCT: u64 = 25;
/// GPUs that turn from idling to waiting for this long, or back, have begun another stall.
const SHORTEST_TURN_US: u64 = 30_000_000;

/// It follows one GPU, or all of a node's together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Timer {
    is_known: bool,
    without_work: Pause,
    /// Waiting ends this one too.
    without_kernels: Pause,
    waited_us: u64,
    /// For how long the GPUs have waited in an idle stall, or have idled in a waiting one.
    turned_us: u64,
    no_kernel_us: u64,
    none_hidden_us: u64,
}

/// A time without use. It earns an allowance for blips, and ends when a burst overdraws that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Pause {
    us: u64,
    allowance_us: u64,
    blips_us: u64,
    is_in_blip: bool,
}

impl Timer {
    pub fn add(&mut self, us: u64, loads: &[Load], blip_pct: u64) {
        if loads.contains(&Load::Unknown) {
            return *self = Self::default();
        }
        let (mut work_pct, mut waiting_pct) = (0, 0);
        for load in loads {
            match *load {
                Load::Working(pct) => work_pct = pct.max(work_pct).max(LEAST_BUSY_PCT),
                Load::Waiting(pct) => waiting_pct = pct.max(waiting_pct).max(LEAST_BUSY_PCT),
                _ => {}
            }
        }
        let (waits, has_waited) = (waiting_pct > 0, self.waited_us * 2 > self.without_work.us);
        self.is_known = true;
        self.without_work.add(us, work_pct, blip_pct);
        self.without_kernels.add(us, work_pct.max(waiting_pct), blip_pct);
        self.waited_us = (self.waited_us + if waits { us } else { 0 }).min(self.without_work.us);
        self.turned_us =
            if waits == has_waited { 0 } else { (self.turned_us + us).min(self.without_work.us) };
        if self.turned_us >= SHORTEST_TURN_US {
            let turned_us = std::mem::take(&mut self.turned_us);
            let blips_us = if waits { 0 } else { self.without_kernels.blips_us };
            self.without_work = Pause { us: turned_us, blips_us, ..self.without_work };
            self.waited_us = if waits { turned_us } else { 0 };
        }
        let none_ran =
            loads.iter().all(|load| matches!(load, Load::Idle | Load::Open | Load::Lost));
        self.no_kernel_us = if none_ran { self.no_kernel_us + us } else { 0 };
        self.none_hidden_us =
            if loads.contains(&Load::Open) { 0 } else { self.none_hidden_us + us };
    }

    pub fn stalled_us(&self) -> u64 {
        self.without_work.us
    }

    /// Whether a burst is going on that may be the start of work.
    pub fn may_be_working(&self) -> bool {
        self.without_work.is_in_blip
    }

    pub fn stall(&self) -> Option<OpenStall> {
        let (stopped, idle) = (self.without_work, self.without_kernels);
        self.is_known.then(|| OpenStall {
            stopped_ms: stopped.us / 1000,
            idle_ms: idle.us.min(stopped.us) / 1000,
            waiting_pct: self.waited_us * 100 / stopped.us.max(1),
            blip_permille: (stopped.blips_us * 1000).div_ceil(stopped.us.max(1)),
            is_in_blip: stopped.is_in_blip || idle.is_in_blip,
            no_kernel_ms: Some(self.no_kernel_us / 1000),
            none_hidden_ms: Some(self.none_hidden_us / 1000),
        })
    }
}

impl Pause {
    fn add(&mut self, us: u64, busy_pct: u64, blip_pct: u64) {
        let busy_us = us * busy_pct / 100;
        let earned_us = if busy_pct == 0 { us * blip_pct / 100 } else { 0 };
        let left = (self.allowance_us + earned_us).min(LONGEST_BLIP_US).checked_sub(busy_us);
        *self = left.map_or_else(Self::default, |allowance_us| Self {
            us: self.us + us,
            allowance_us,
            blips_us: self.blips_us + busy_us,
            is_in_blip: busy_pct > 0,
        });
    }
}
