//! What the driver says of each whole GPU's health, and what a repair ticket needs.

use gpuacct_record::Ticket;
use serde::{Deserialize, Serialize};

use crate::{Counter, Device, Driver, Error, Rating, Sample};

/// A node keeps this on its disk, so a field may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// Of a GPU that doesn't answer, this has only the index.
    pub ticket: Ticket,
    pub uuid: Option<String>,
    pub model: Option<String>,
    pub is_partitioned: bool,
    /// This counter begins anew when the GPU is reset.
    pub energy_mj: Option<u64>,
    /// Its driver resets it unasked, and may name it otherwise meanwhile or after repartitioning.
    /// So only its address tells which it is.
    pub goes_by_address: bool,
    /// Of an uncorrected error of such a GPU, only this count stays.
    pub uncorrected: Option<u64>,
    /// Such a GPU gave no reading. That alone is no failure, since it is so during any reset.
    pub is_silent: bool,
    pub error: Option<Error>,
}

impl Condition {
    /// `inventory` is the driver's whole list. Only a reading shows that the driver refuses a GPU
    /// until it is reset, but a reading takes a lock that jobs' own calls need.
    pub fn of_all(
        inventory: &[Result<Device, Error>],
        driver: &mut dyn Driver,
        with_readings: bool,
    ) -> Vec<Self> {
        let condition = |(gpu, slot): (u32, &Result<Device, Error>)| match slot {
            Ok(device @ Device { uuid, model, instances, .. }) => {
                let (recovery, rating) = (driver.recovery_action(uuid), driver.rating(uuid));
                let counters = driver.counters(uuid);
                let sample = (with_readings || rating.resets_unasked).then(|| driver.sample(uuid));
                let is_empty =
                    |sample: &Sample| sample.util_pct.is_none() && sample.running.is_none();
                Self {
                    is_silent: rating.resets_unasked && sample.iter().flatten().any(is_empty),
                    uuid: Some(device.whole_uuid().to_owned()),
                    model: model.clone(),
                    is_partitioned: !instances.is_empty(),
                    error: sample.and_then(Result::err),
                    ticket: Ticket { gpu, recovery, ..rating.ticket.clone() },
                    ..Self::of_counters(&rating, |counter| counters.get(&counter).copied())
                }
            }
            Err(error) => Self {
                ticket: Ticket { gpu, ..Ticket::default() },
                error: Some(error.clone()),
                ..Self::default()
            },
        };
        (0..).zip(inventory).map(condition).collect()
    }

    pub(crate) fn of_counters(rating: &Rating, value: impl Fn(Counter) -> Option<u64>) -> Self {
        if rating.resets_unasked {
            Self {
                goes_by_address: true,
                uncorrected: value(Counter::EccUncorrected),
                ..Self::default()
            }
        } else {
            Self { energy_mj: value(Counter::EnergyMj), ..Self::default() }
        }
    }

    /// Whether the driver itself shows that something is wrong with the GPU.
    pub fn is_ailing(&self) -> bool {
        self.error.is_some() || self.ticket.asks_for_reset()
    }
}
