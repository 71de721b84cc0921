//! Tells a GPU's work from waiting.
//!
//! Utilisation only says that some kernel ran, and a GPU that waits for another does so in a kernel.
//! But such a kernel leaves the memory alone, and adds little to the power that the GPU draws while
//! it is held and idle. Any sign of work decides for work.

mod held_power;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use gpuacct_record::Work;
use gpuacct_record::units::percent;
use serde::{Deserialize, Serialize};

use self::held_power::HeldPower;
use crate::{Pipe, Rating, Sample};

/// With GPM, a GPU is working if any of these is over its limit. A collective that only waits keeps
/// up to a quarter of the SMs active, and its loop is integer work. Traffic is in MiB a
/// second.
const SIGNS_OF_WORK: [(Pipe, u64); 13] = [
    (Pipe::Sm, 40),
    (Pipe::Tensor, 0),
    (Pipe::Fp64, 1),
    (Pipe::Fp32, 1),
    (Pipe::Fp16, 1),
    (Pipe::Integer, 10),
    (Pipe::Dram, 2),
    (Pipe::PcieTx, 300),
    (Pipe::PcieRx, 300),
    (Pipe::NvlinkTx, 300),
    (Pipe::NvlinkRx, 300),
    (Pipe::C2cTx, 300),
    (Pipe::C2cRx, 300),
];

/// No model is known to idle or wait at this share of its power limit. An L4 idles at up to 57 %.
const SURELY_WORKING_PCT: u64 = 75;
/// A GPU that seems to rest at more than this share of its limit is doing something.
const MOST_HELD_PCT: u64 = 60;
/// What a GPU is seen to draw at rest counts up to this share of what its model is known to.
const MOST_OF_KNOWN_PCT: u64 = 150;
/// Busy time that could not be told apart is notable from this share on, or from this length.
const NOTABLE_UNKNOWN_PCT: u64 = 5;
const NOTABLE_UNKNOWN_MS: u64 = 300_000;

/// A GPU is waiting when all three hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredRule", into = "StoredRule")]
pub struct WaitingRule {
    pub least_util_pct: u64,
    pub most_memory_pct: u64,
    /// This is a share of the GPU's default power limit. Without it, the power must be near what
    /// the GPU draws while it is held and idle.
    pub most_power_pct: Option<u64>,
}

impl Default for WaitingRule {
    fn default() -> Self {
        Self { least_util_pct: 95, most_memory_pct: 2, most_power_pct: None }
    }
}

/// Earlier releases need a number for `most_power_pct`, so they are given their own default.
#[derive(Serialize, Deserialize)]
struct StoredRule {
    least_util_pct: u64,
    most_memory_pct: u64,
    most_power_pct: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    by_held_power: bool,
}

impl From<WaitingRule> for StoredRule {
    fn from(WaitingRule { least_util_pct, most_memory_pct, most_power_pct }: WaitingRule) -> Self {
        Self {
            least_util_pct,
            most_memory_pct,
            most_power_pct: most_power_pct.unwrap_or(30),
            by_held_power: most_power_pct.is_none(),
        }
    }
}

impl From<StoredRule> for WaitingRule {
    fn from(stored: StoredRule) -> Self {
        Self {
            least_util_pct: stored.least_util_pct,
            most_memory_pct: stored.most_memory_pct,
            most_power_pct: (!stored.by_held_power).then_some(stored.most_power_pct),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Doing {
    /// No kernel ran.
    Nothing,
    Waiting,
    Working,
    #[default]
    Unknown,
}

/// One GPU's samples, added up. This is part of the checkpoint, so a field may be added but not
/// changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkMeter {
    pub rating: Rating,
    /// These three are busy times.
    waiting_us: u64,
    working_us: u64,
    unknown_us: u64,
    /// Whether any sample had all that the rule needs.
    had_evidence: bool,
    /// The sum of the clock's readings, each times its milliseconds, and the sum of those.
    clock: (u64, u64),
    held_power: HeldPower,
}

impl WorkMeter {
    /// `sample` must be of a whole GPU that no other job has. `pipes` are GPM's latest means.
    pub fn judge(&self, rule: &WaitingRule, sample: &Sample, pipes: &BTreeMap<Pipe, u64>) -> Doing {
        let evidence = sample.mem_busy_pct.zip(sample.power_mw).zip(self.rating.power_limit_mw);
        let (util_pct, ((memory_pct, mw), limit_mw)) = match (sample.util_pct, evidence) {
            (Some(0), _) => return Doing::Nothing,
            (Some(pct), Some(evidence)) => (pct, evidence),
            _ => return Doing::Unknown,
        };
        let shows_work = util_pct < rule.least_util_pct
            || memory_pct > rule.most_memory_pct
            || SIGNS_OF_WORK.iter().any(|(pipe, most)| pipes.get(pipe) > Some(most));
        match rule.most_power_pct {
            _ if shows_work => Doing::Working,
            Some(pct) if mw * 100 <= limit_mw * pct => Doing::Waiting,
            Some(_) => Doing::Working,
            None => self.judge_power(mw, limit_mw),
        }
    }

    /// A GPU may have been seen to rest at lowered clocks. So more power than that proves no work,
    /// and only its model's figure does.
    fn judge_power(&self, mw: u64, limit_mw: u64) -> Doing {
        let seen_mw = self.held_power.mw().filter(|seen| seen * 100 <= limit_mw * MOST_HELD_PCT);
        let known_mw = self.rating.held_power_mw;
        let within =
            |known: u64| seen_mw.unwrap_or(0).clamp(known, known * MOST_OF_KNOWN_PCT / 100);
        match known_mw.map(within).or(seen_mw) {
            _ if mw * 100 >= limit_mw * SURELY_WORKING_PCT => Doing::Working,
            Some(held_mw) if mw <= most_waiting_mw(held_mw, limit_mw) => Doing::Waiting,
            _ if known_mw.is_some() => Doing::Working,
            _ => Doing::Unknown,
        }
    }

    /// `is_held` says that the job had the GPU open for the whole span.
    pub fn note_power(&mut self, doing: Doing, sample: &Sample, is_held: bool, span_us: u64) {
        // Copies and video engines use the memory and draw power, with no kernel.
        let rests = doing == Doing::Nothing && is_held && sample.mem_busy_pct == Some(0);
        self.held_power.add(sample.power_mw.filter(|_| rests), span_us);
    }

    pub fn add(&mut self, doing: Doing, sample: &Sample, span_us: u64) {
        let busy_us = span_us * sample.util_pct.unwrap_or(100) / 100;
        self.had_evidence |= matches!(doing, Doing::Waiting | Doing::Working);
        match doing {
            Doing::Nothing => {}
            Doing::Waiting => self.waiting_us += busy_us,
            Doing::Working => self.working_us += busy_us,
            Doing::Unknown => self.unknown_us += busy_us,
        }
    }

    /// A reading of the clock stands for the work since the one before.
    pub fn add_clock(&mut self, mhz: u64) {
        let ms = (self.working_us / 1000).saturating_sub(self.clock.1);
        self.clock = (self.clock.0 + mhz * ms, self.clock.1 + ms);
    }

    pub fn clock_pct(&self) -> Option<u64> {
        let mhz = self.clock.0.checked_div(self.clock.1)?;
        Some(percent(mhz, self.rating.top_clock_mhz?)?.min(100))
    }

    /// The driver's accounting knows the busy time better than the samples do, so they only divide
    /// it. Busy time that they missed is not known to be either. The waiting time is unknown if a
    /// notable time could not be told, and that is more than the waiting that was.
    pub fn split(&self, watched_ms: u64, held_ms: u64, busy_ms: u64) -> Work {
        let waiting = (self.waiting_us / 1000).min(busy_ms);
        let rest = u128::from(busy_ms - waiting);
        let share = (rest * u128::from(self.unknown_us))
            .checked_div((self.unknown_us + self.working_us).into());
        let unknown = if self.had_evidence { share.unwrap_or(0) } else { rest } as u64;
        let working = busy_ms - waiting - unknown;
        let is_notable =
            unknown * 100 >= busy_ms * NOTABLE_UNKNOWN_PCT || unknown >= NOTABLE_UNKNOWN_MS;
        let is_told = !is_notable || unknown <= waiting;
        let unknown = if is_told { unknown } else { unknown + waiting };
        Work {
            idle: Some(watched_ms.saturating_sub(held_ms.max(busy_ms))),
            held: Some(held_ms.saturating_sub(busy_ms)),
            waiting: is_told.then_some(waiting),
            working: (self.had_evidence || busy_ms == 0).then_some(working),
            unknown: (unknown > 0).then_some(unknown),
        }
    }
}

/// In public readings a wait adds up to a quarter to the held power. A large GPU gets more room,
/// since its held power varies more.
fn most_waiting_mw(held_mw: u64, limit_mw: u64) -> u64 {
    held_mw + (held_mw / 3).max(limit_mw.saturating_sub(held_mw) / 10)
}
