//! A GPU's counters, from NVML's field values.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper_sys::bindings::{self as sys, field_id as field};

use super::answers::noted;
use super::raw::{self, Field};
use crate::Counter;

const ALL_LINKS: u32 = u32::MAX;
const OF_GPU: [(Counter, u32); 14] = [
    (Counter::EnergyMj, field::NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION),
    (Counter::PowerThrottleNs, field::NVML_FI_DEV_PERF_POLICY_POWER),
    (Counter::ThermalThrottleNs, field::NVML_FI_DEV_PERF_POLICY_THERMAL),
    (Counter::SyncBoostThrottleNs, field::NVML_FI_DEV_PERF_POLICY_SYNC_BOOST),
    (Counter::BoardLimitThrottleNs, field::NVML_FI_DEV_PERF_POLICY_BOARD_LIMIT),
    (Counter::EccCorrected, field::NVML_FI_DEV_ECC_SBE_VOL_TOTAL),
    (Counter::EccUncorrected, field::NVML_FI_DEV_ECC_DBE_VOL_TOTAL),
    (Counter::RemappedRows, field::NVML_FI_DEV_REMAPPED_COR),
    (Counter::RemappedRows, field::NVML_FI_DEV_REMAPPED_UNC),
    (Counter::PcieReplays, field::NVML_FI_DEV_PCIE_REPLAY_COUNTER),
    // These four read 0 from Hopper on.
    (Counter::NvlinkErrors, field::NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL),
    (Counter::NvlinkErrors, field::NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL),
    (Counter::NvlinkErrors, field::NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL),
    (Counter::NvlinkErrors, field::NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL),
];
const OF_ALL_LINKS: [u32; 2] =
    [field::NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, field::NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX];
/// The first three are Hopper's, and the rest Blackwell's. Blackwell's others are parts of these.
const ERRORS_OF_EACH_LINK: [u32; 7] = [
    field::NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
    field::NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
    field::NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
    field::NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
    field::NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS,
    field::NVML_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS,
    field::NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
];
/// These ids moved in driver 580.82. The wrapper's call knows by how much.
const MOVED: [(Counter, u32); 2] = [
    (Counter::HardwareThermalNs, field::NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN),
    (Counter::PowerBrakeNs, field::NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN),
];
const RECOVERY_ACTIONS: [(u32, &str); 5] = [
    (sys::nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_NONE, "none"),
    (sys::nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_GPU_RESET, "reset"),
    (sys::nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_NODE_REBOOT, "reboot"),
    (sys::nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_DRAIN_P2P, "drain_p2p"),
    (
        sys::nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET,
        "drain_and_reset",
    ),
];

/// This holds the links' fields that the GPU answered at first. Only those are asked for again.
#[derive(Default)]
pub struct Reader(Option<Vec<Field>>);

impl Reader {
    pub fn read(&mut self, gpu: &Device) -> BTreeMap<Counter, u64> {
        let each_link = |&id: &u32| (0..sys::NVML_NVLINK_MAX_LINKS).map(move |link| (id, link));
        let of_links = self
            .0
            .clone()
            .unwrap_or_else(|| ERRORS_OF_EACH_LINK.iter().flat_map(each_link).collect());
        let wanted: Vec<(Counter, Field)> =
            (OF_GPU.iter().map(|&(counter, id)| (counter, (id, 0))))
                .chain(OF_ALL_LINKS.map(|id| (Counter::NvlinkKib, (id, ALL_LINKS))))
                .chain(of_links.iter().map(|&field| (Counter::NvlinkErrors, field)))
                .collect();
        let values = raw::field_values(gpu, wanted.iter().map(|&(_, field)| field));
        self.0.get_or_insert_with(|| {
            of_links.into_iter().filter(|field| values.contains_key(field)).collect()
        });
        let known =
            wanted.iter().filter_map(|(counter, field)| Some((*counter, *values.get(field)?)));
        let mut counters = BTreeMap::<Counter, u64>::new();
        for (counter, value) in known.chain(moved(gpu)) {
            let sum = counters.entry(counter).or_default();
            *sum = sum.saturating_add(value);
        }
        counters
    }
}

fn moved(gpu: &Device) -> impl Iterator<Item = (Counter, u64)> {
    let answers = noted("FieldValues", gpu.field_values_for(&MOVED.map(|(_, id)| FieldId(id))))
        .unwrap_or_default();
    MOVED.into_iter().zip(answers).filter_map(|((counter, _), answer)| {
        match answer.ok()?.value.ok()? {
            SampleValue::U64(ns) if ns < 1 << 62 => Some((counter, ns)),
            _ => None,
        }
    })
}

pub fn recovery_action(gpu: &Device) -> Option<&'static str> {
    let code = raw::field_values(gpu, [(field::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0)])
        .into_values()
        .next()?;
    RECOVERY_ACTIONS.iter().find(|(known, _)| u64::from(*known) == code).map(|&(_, name)| name)
}
