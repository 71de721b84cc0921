//! NVML marks "not available" with impossible values. These filters turn them into `None`.

use crate::driver::MAX_GPU_WATTS;

/// No GPU reaches this. Larger values are NVML's marks for "not available".
pub const MAX_MILLIWATTS: u32 = MAX_GPU_WATTS as u32 * 1000;

pub fn percent(value: u32) -> Option<u64> {
    (value <= 100).then_some(value.into())
}

pub fn megahertz(clock: u32) -> Option<u64> {
    (1..100_000).contains(&clock).then_some(clock.into())
}
