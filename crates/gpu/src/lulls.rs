//! For how long a job's GPUs have done no work, and how much they did in the last ten minutes.
//!
//! A job may be cancelled on these figures. So any reading that is missing or shared ends a lull.

use std::collections::VecDeque;

use gpuacct_record::{Lull, SHORTEST_STALL_MS, Standstill};
use serde::{Deserialize, Serialize};

const USUAL_BLIP_PCT: u64 = 5;
/// However long a GPU has been idle, more work than this in one go is no blip.
const LONGEST_BLIP_US: u64 = 4_000_000;
/// A busy reading counts for at least this much, so that light but steady work is never a blip.
const LEAST_BUSY_PCT: u64 = 25;
const MINUTE_US: i64 = 60_000_000;
const RECENT_MINUTES: i64 = 10;
const LULLS_KEPT: usize = 4;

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
    #[default]
    Unknown,
}

impl Load {
    /// Gives the utilisation that was work, and that which was work or waiting.
    fn busy_pct(self) -> Option<(u64, u64)> {
        match self {
            Self::Idle | Self::Visited | Self::Open => Some((0, 0)),
            Self::Waiting(pct) => Some((0, pct.max(LEAST_BUSY_PCT))),
            Self::Working(pct) => Some((pct.max(LEAST_BUSY_PCT), pct.max(LEAST_BUSY_PCT))),
            Self::Unknown => None,
        }
    }
}

/// This is part of the checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Lulls {
    pub blip_pct: u64,
    all: Stillness,
    each: Vec<(Stillness, Recent)>,
    /// Each GPU's working and measured milliseconds since the job began.
    so_far_ms: Vec<(u64, u64)>,
    no_kernel_us: u64,
    none_hidden_us: u64,
    /// The longest lulls of all GPUs together, for the record.
    longest: Vec<Standstill>,
}

/// For each minute, its number, the working milliseconds and the measured ones.
type Recent = VecDeque<(i64, u64, u64)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Stillness {
    stopped: Option<Spell>,
    idle: Option<Spell>,
    waited_us: u64,
}

/// A time without use. It earns an allowance for blips, and ends when a burst overdraws that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Spell {
    us: u64,
    allowance_us: u64,
    blips_us: u64,
    is_in_blip: bool,
}

impl Default for Lulls {
    fn default() -> Self {
        let (all, each, so_far_ms, no_kernel_us, none_hidden_us, longest) = Default::default();
        let blip_pct = USUAL_BLIP_PCT;
        Self { blip_pct, all, each, so_far_ms, no_kernel_us, none_hidden_us, longest }
    }
}

impl Lulls {
    pub fn add(&mut self, (from_us, to_us): (i64, i64), loads: &[Load]) {
        let us = to_us.abs_diff(from_us);
        let busiest = loads.iter().try_fold((0, 0), |(work, any), load| {
            load.busy_pct().map(|pct| (pct.0.max(work), pct.1.max(any)))
        });
        let any_waits = loads.iter().any(|load| matches!(load, Load::Waiting(_)));
        self.all.add(us, busiest, any_waits, self.blip_pct);
        let none_ran = loads.iter().all(|load| matches!(load, Load::Idle | Load::Open));
        self.no_kernel_us = if none_ran { self.no_kernel_us + us } else { 0 };
        self.none_hidden_us =
            if loads.contains(&Load::Open) { 0 } else { self.none_hidden_us + us };
        self.note_length(to_us);
        self.each.resize_with(loads.len(), Default::default);
        self.so_far_ms.resize(loads.len(), (0, 0));
        let minute = to_us.div_euclid(MINUTE_US);
        let each = self.each.iter_mut().zip(&mut self.so_far_ms);
        for (((stillness, recent), so_far), &load) in each.zip(loads) {
            stillness.add(us, load.busy_pct(), matches!(load, Load::Waiting(_)), self.blip_pct);
            recent.retain(|&(then, ..)| then > minute - RECENT_MINUTES);
            let working_pct = match load {
                Load::Working(pct) => pct,
                Load::Idle | Load::Visited | Load::Open | Load::Waiting(_) => 0,
                Load::Unknown => continue,
            };
            if recent.back().is_none_or(|&(last, ..)| last != minute) {
                recent.push_back((minute, 0, 0));
            }
            let (working_ms, measured_ms) = (us * working_pct / 100_000, us / 1000);
            *so_far = (so_far.0 + working_ms, so_far.1 + measured_ms);
            if let Some(last) = recent.back_mut() {
                *last = (minute, last.1 + working_ms, last.2 + measured_ms);
            }
        }
    }

    /// A burst that is still going on may be the start of work, so it is left out.
    fn note_length(&mut self, now_us: i64) {
        let is_long = |spell: &Spell| !spell.is_in_blip && spell.us / 1000 >= SHORTEST_STALL_MS;
        let Some(spell) = self.all.idle.filter(is_long) else { return };
        let from_ms = now_us.saturating_sub_unsigned(spell.us) / 1000;
        self.longest.retain(|earlier| earlier.to_ms <= from_ms);
        let (to_ms, blips) = (now_us / 1000, spell.blips_us > 0);
        self.longest.push(Standstill { from_ms, to_ms, blips, ..Standstill::default() });
        Standstill::keep_longest(&mut self.longest, LULLS_KEPT);
    }

    pub fn longest(&self) -> Vec<Standstill> {
        self.longest.clone()
    }

    pub fn of_all(&self) -> Option<Lull> {
        let [no_kernel_ms, none_hidden_ms] =
            [self.no_kernel_us, self.none_hidden_us].map(|us| Some(us / 1000));
        Some(Lull { no_kernel_ms, none_hidden_ms, ..self.all.lull()? })
    }

    pub fn of_gpu(&self, nth: usize) -> Option<Lull> {
        self.each.get(nth)?.0.lull()
    }

    pub fn so_far_ms(&self, nth: usize) -> Option<(u64, u64)> {
        self.so_far_ms.get(nth).copied().filter(|&(_, measured)| measured > 0)
    }

    /// Gives the working and the measured milliseconds of the last ten minutes.
    pub fn recent_ms(&self, nth: usize) -> Option<(u64, u64)> {
        let minutes = self.each.get(nth)?.1.iter().map(|&(_, working, all)| (working, all));
        minutes.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).filter(|&(_, all)| all > 0)
    }
}

impl Stillness {
    fn add(&mut self, us: u64, busy_pct: Option<(u64, u64)>, waits: bool, blip_pct: u64) {
        let Some((work_pct, any_pct)) = busy_pct else { return *self = Self::default() };
        let stopped = self.stopped.unwrap_or_default().after(us, work_pct, blip_pct);
        self.idle = Some(self.idle.unwrap_or_default().after(us, any_pct, blip_pct));
        self.waited_us = (self.waited_us + if waits { us } else { 0 }).min(stopped.us);
        self.stopped = Some(stopped);
    }

    fn lull(&self) -> Option<Lull> {
        let (stopped, idle) = self.stopped.zip(self.idle)?;
        Some(Lull {
            stopped_ms: stopped.us / 1000,
            idle_ms: idle.us.min(stopped.us) / 1000,
            waiting_pct: self.waited_us * 100 / stopped.us.max(1),
            blip_permille: (stopped.blips_us * 1000).div_ceil(stopped.us.max(1)),
            is_in_blip: stopped.is_in_blip || idle.is_in_blip,
            ..Lull::default()
        })
    }
}

impl Spell {
    fn after(self, us: u64, busy_pct: u64, blip_pct: u64) -> Self {
        let busy_us = us * busy_pct / 100;
        let earned_us = if busy_pct == 0 { us * blip_pct / 100 } else { 0 };
        let left = (self.allowance_us + earned_us).min(LONGEST_BLIP_US).checked_sub(busy_us);
        left.map_or_else(Self::default, |allowance_us| Self {
            us: self.us + us,
            allowance_us,
            blips_us: self.blips_us + busy_us,
            is_in_blip: busy_pct > 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Load::{Idle, Open, Unknown, Visited, Waiting, Working};
    use super::*;

    /// Each part is its seconds, and what two GPUs did.
    fn after(parts: impl IntoIterator<Item = (i64, [Load; 2])>) -> Lulls {
        let (mut lulls, mut now_us) = (Lulls::default(), 0);
        for (secs, loads) in parts {
            for _ in 0..secs {
                lulls.add((now_us, now_us + 1_000_000), &loads);
                now_us += 1_000_000;
            }
        }
        lulls
    }

    fn stopped_secs(parts: &[(i64, [Load; 2])], times: usize) -> Option<u64> {
        Some(after(parts.repeat(times)).of_all()?.stopped_ms / 1000)
    }

    #[test]
    fn a_keep_alive_is_no_work() {
        for (pause, blip) in [(29, Working(100)), (9, Working(1)), (59, Waiting(100))] {
            let lull = after([(pause, [Idle; 2]), (1, [blip, Idle])].repeat(20)).of_all().unwrap();
            assert_eq!(lull.idle_ms, (pause as u64 + 1) * 20_000, "{blip:?}");
            assert!(lull.is_in_blip && !lull.is_hang());
        }
    }

    #[test]
    fn any_sign_of_a_kernel_is_kept_apart_from_the_lull_that_it_does_not_end() {
        let (long, short) = ((600, [Idle; 2]), (7, [Idle; 2]));
        for (load, expected) in
            [(Working(1), (7, 608)), (Visited, (7, 608)), (Open, (608, 7)), (Idle, (608, 608))]
        {
            let lulls = after([long, (1, [Idle, load]), short]);
            let lull = lulls.of_all().unwrap();
            let secs = |ms: Option<u64>| ms.unwrap() / 1000;
            assert_eq!((secs(lull.no_kernel_ms), secs(lull.none_hidden_ms)), expected, "{load:?}");
            let [longest] = &lulls.longest()[..] else { panic!("{lulls:?}") };
            assert_eq!((longest.length_ms(), longest.blips), (608_000, load == Working(1)));
        }
    }

    #[test]
    fn light_steady_work_and_real_bursts_end_a_lull() {
        let idle = (3600, [Idle; 2]);
        assert_eq!(stopped_secs(&[idle, (17, [Working(1), Idle])], 1), Some(0));
        assert_eq!(stopped_secs(&[idle, (5, [Working(100), Idle]), (7, [Idle; 2])], 1), Some(7));
        assert_eq!(stopped_secs(&[(1, [Working(100), Idle]), (9, [Idle; 2])], 50), Some(9));
    }

    #[test]
    fn one_unknown_reading_starts_the_count_anew() {
        let (idle, unknown) = ((3600, [Idle; 2]), (1, [Idle, Unknown]));
        assert_eq!(stopped_secs(&[idle, unknown], 1), None);
        let lulls = after([idle, unknown, (3, [Idle; 2])]);
        assert_eq!(lulls.of_all().unwrap().stopped_ms, 3000);
        assert_eq!(lulls.of_gpu(0).unwrap().idle_ms, 3_604_000);
    }

    #[test]
    fn waiting_is_a_hang_until_the_gpus_fall_idle() {
        let hang = [(60, [Working(90); 2]), (600, [Waiting(100), Idle])];
        let lull = after(hang).of_all().unwrap();
        assert!(lull.is_hang() && (lull.stopped_ms, lull.idle_ms) == (600_000, 0));
        assert!(!after(hang.into_iter().chain([(40, [Idle; 2])])).of_all().unwrap().is_hang());
    }

    #[test]
    fn the_recent_share_forgets_all_before_the_last_ten_minutes() {
        let lulls = after([
            (3599, [Working(100); 2]),
            (300, [Working(40), Unknown]),
            (300, [Idle, Unknown]),
        ]);
        assert_eq!([lulls.recent_ms(0), lulls.recent_ms(1)], [Some((120_000, 600_000)), None]);
    }
}
