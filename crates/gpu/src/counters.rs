//! How far a GPU's counters rose during the job.

use std::collections::BTreeMap;

use gpuacct_record::{Errors, FaultKind, Throttle};
use serde::{Deserialize, Serialize};
use serde_with::{As, MapSkipError, Same, VecSkipError};

use crate::Counter;

/// A counter that only a later release knows is skipped in a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    /// The first and the last reading of each counter that has never fallen.
    #[serde(with = "As::<MapSkipError<Same, Same>>")]
    readings: BTreeMap<Counter, (u64, u64)>,
    /// The counters that the last reading had. The rise of any other would be too low.
    #[serde(with = "As::<VecSkipError<Same>>")]
    current: Vec<Counter>,
    pub fell: bool,
}

impl Counters {
    pub fn baseline(values: &BTreeMap<Counter, u64>) -> Self {
        Self {
            readings: values.iter().map(|(&counter, &at)| (counter, (at, at))).collect(),
            ..Self::default()
        }
    }

    pub fn take_from(&mut self, other: &mut Self) {
        self.readings.append(&mut other.readings);
        self.current.append(&mut other.current);
    }

    pub fn last(&self, counter: Counter) -> Option<u64> {
        self.readings.get(&counter).map(|&(_, last)| last)
    }

    pub fn forget(&mut self, counter: Counter) {
        self.readings.remove(&counter);
    }

    /// Returns the errors that are new, with their numbers.
    pub fn update(&mut self, values: &BTreeMap<Counter, u64>) -> Vec<(FaultKind, u64)> {
        let mut faults = Vec::new();
        self.current =
            values.keys().copied().filter(|counter| self.readings.contains_key(counter)).collect();
        self.readings.retain(|counter, (_, last)| {
            let value = values.get(counter).copied().unwrap_or(*last);
            let Some(rise) = value.checked_sub(*last) else {
                self.fell = true;
                return false;
            };
            *last = value;
            faults.extend(fault_kind(*counter).filter(|_| rise > 0).map(|kind| (kind, rise)));
            true
        });
        faults
    }

    pub fn rise(&self, counter: Counter) -> Option<u64> {
        let (first, last) = self.readings.get(&counter)?;
        self.current.contains(&counter).then(|| last.saturating_sub(*first))
    }

    /// A GPU always draws power, so a counter that stood still doesn't work.
    pub fn joules(&self) -> Option<u64> {
        let joules = self.rise(Counter::EnergyMj)?.saturating_add(500) / 1000;
        (joules > 0).then_some(joules)
    }

    pub fn throttle_ms(&self) -> Option<Throttle> {
        let ms = |counter| self.rise(counter).map(|ns| ns / 1_000_000);
        let throttle = Throttle {
            power: ms(Counter::PowerThrottleNs),
            thermal: ms(Counter::ThermalThrottleNs),
            sync_boost: ms(Counter::SyncBoostThrottleNs),
            board_limit: ms(Counter::BoardLimitThrottleNs),
            hardware_thermal: ms(Counter::HardwareThermalNs),
            power_brake: ms(Counter::PowerBrakeNs),
        };
        (throttle != Throttle::default()).then_some(throttle)
    }

    pub fn errors(&self) -> Option<Errors> {
        let errors = Errors {
            ecc_corrected: self.rise(Counter::EccCorrected),
            ecc_uncorrected: self.rise(Counter::EccUncorrected),
            remapped_rows: self.rise(Counter::RemappedRows),
            pcie_replays: self.rise(Counter::PcieReplays),
            nvlink: self.rise(Counter::NvlinkErrors),
        };
        (errors != Errors::default()).then_some(errors)
    }
}

fn fault_kind(counter: Counter) -> Option<FaultKind> {
    match counter {
        Counter::EccCorrected => Some(FaultKind::EccCorrected),
        Counter::EccUncorrected => Some(FaultKind::EccUncorrected),
        Counter::RemappedRows => Some(FaultKind::RemappedRows),
        Counter::PcieReplays => Some(FaultKind::PcieReplays),
        Counter::NvlinkErrors => Some(FaultKind::NvlinkErrors),
        _ => None,
    }
}
