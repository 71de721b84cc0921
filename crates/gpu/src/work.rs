//! Tells a GPU's work from waiting.
//!
//! Utilisation only says that some kernel ran, and a GPU that waits for another does so in a kernel.
//! But such a kernel leaves the memory alone and draws little power. In doubt, a GPU is working.

use std::collections::BTreeMap;

use gpuacct_record::Work;
use gpuacct_record::units::percent;
use serde::{Deserialize, Serialize};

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

/// A GPU is waiting when all three hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingRule {
    pub least_util_pct: u64,
    pub most_memory_pct: u64,
    /// This is a share of the GPU's default power limit.
    pub most_power_pct: u64,
}

impl Default for WaitingRule {
    fn default() -> Self {
        Self { least_util_pct: 95, most_memory_pct: 2, most_power_pct: 30 }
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

impl WaitingRule {
    /// `sample` must be of a whole GPU that no other job has. `pipes` are GPM's latest means.
    pub(crate) fn judge(
        &self,
        sample: &Sample,
        rating: &Rating,
        pipes: &BTreeMap<Pipe, u64>,
    ) -> Doing {
        let evidence = sample.mem_busy_pct.zip(sample.power_mw).zip(rating.power_limit_mw);
        let (util_pct, ((memory_pct, mw), limit_mw)) = match (sample.util_pct, evidence) {
            (Some(0), _) => return Doing::Nothing,
            (Some(pct), Some(evidence)) => (pct, evidence),
            _ => return Doing::Unknown,
        };
        let shows_work = SIGNS_OF_WORK.iter().any(|(pipe, most)| pipes.get(pipe) > Some(most));
        let is_waiting = util_pct >= self.least_util_pct
            && memory_pct <= self.most_memory_pct
            && mw * 100 <= limit_mw * self.most_power_pct
            && !shows_work;
        if is_waiting { Doing::Waiting } else { Doing::Working }
    }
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
}

impl WorkMeter {
    pub fn judge(&self, rule: &WaitingRule, sample: &Sample, pipes: &BTreeMap<Pipe, u64>) -> Doing {
        rule.judge(sample, &self.rating, pipes)
    }

    /// `is_held` says that the job had the GPU open for the whole span.
    pub fn note_power(&mut self, _doing: Doing, _sample: &Sample, _is_held: bool, _span_us: u64) {}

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
    /// it. Busy time that they missed is not known to be either.
    pub fn split(&self, watched_ms: u64, held_ms: u64, busy_ms: u64) -> Work {
        let waiting = (self.waiting_us / 1000).min(busy_ms);
        let rest = u128::from(busy_ms - waiting);
        let share = (rest * u128::from(self.unknown_us))
            .checked_div((self.unknown_us + self.working_us).into());
        let unknown = if self.had_evidence { share.unwrap_or(0) } else { rest } as u64;
        let is_told = self.had_evidence || busy_ms == 0;
        Work {
            idle: Some(watched_ms.saturating_sub(held_ms.max(busy_ms))),
            held: Some(held_ms.saturating_sub(busy_ms)),
            waiting: is_told.then_some(waiting),
            working: is_told.then_some(busy_ms - waiting - unknown),
            unknown: (unknown > 0).then_some(unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(util_pct: u64, memory_pct: u64, watts: u64, pipes: &[(Pipe, u64)]) -> Doing {
        let sample = Sample {
            util_pct: Some(util_pct),
            mem_busy_pct: Some(memory_pct),
            power_mw: Some(watts * 1000),
            ..Sample::default()
        };
        let rating = Rating { power_limit_mw: Some(700_000), ..Rating::default() };
        WaitingRule::default().judge(&sample, &rating, &pipes.iter().copied().collect())
    }

    #[test]
    fn a_gpu_waits_only_if_nothing_speaks_for_work() {
        assert_eq!(judged(0, 0, 130, &[]), Doing::Nothing);
        assert_eq!(judged(95, 2, 210, &[(Pipe::Sm, 24), (Pipe::Integer, 3)]), Doing::Waiting);
        let working = [
            judged(94, 2, 210, &[]),
            judged(95, 3, 210, &[]),
            judged(95, 2, 211, &[]),
            judged(100, 0, 150, &[(Pipe::Tensor, 1)]),
            judged(100, 0, 150, &[(Pipe::NvlinkRx, 5000)]),
            judged(100, 0, 150, &[(Pipe::Integer, 11)]),
            judged(100, 0, 150, &[(Pipe::C2cRx, 5000)]),
        ];
        assert_eq!(working, [Doing::Working; 7]);
    }

    #[test]
    fn without_the_power_limit_nothing_is_called_waiting() {
        let sample = Sample {
            util_pct: Some(100),
            mem_busy_pct: Some(0),
            power_mw: Some(1),
            ..Sample::default()
        };
        let doing = WaitingRule::default().judge(&sample, &Rating::default(), &BTreeMap::new());
        let mut meter = WorkMeter::default();
        meter.add(doing, &sample, 5_000_000);
        let expected = Work {
            idle: Some(2000),
            held: Some(3000),
            waiting: None,
            working: None,
            unknown: Some(5000),
        };
        assert_eq!(meter.split(10_000, 8000, 5000), expected);
    }
}
