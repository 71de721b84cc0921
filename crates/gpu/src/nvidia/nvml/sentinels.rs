//! NVML marks "not available" with impossible values. These filters turn them into `None`.

use crate::driver::MAX_GPU_WATTS;

/// No GPU reaches these. Larger values are NVML's marks for "not available".
pub const MAX_BYTES: u64 = 1 << 50;
pub const MAX_MILLIWATTS: u32 = MAX_GPU_WATTS as u32 * 1000;

pub fn percent(value: u32) -> Option<u64> {
    (value <= 100).then_some(value.into())
}

/// An open GPU always holds some memory. The driver says 0 where it doesn't know.
pub fn positive_bytes(bytes: u64) -> Option<u64> {
    (1..MAX_BYTES).contains(&bytes).then_some(bytes)
}

pub fn megahertz(clock: u32) -> Option<u64> {
    (1..100_000).contains(&clock).then_some(clock.into())
}
