//! What a power meter can plausibly read. A reading outside these limits is unknown.

use std::ops::RangeInclusive;

use gpuacct_record::PowerMeter;

pub const NODE_WATTS: RangeInclusive<f64> = 10.0..=PowerMeter::MAX_NODE_WATTS as f64;
pub const PACKAGE_WATTS: RangeInclusive<f64> = 1.0..=2000.0;
/// Some CPUs have a zone for memory that counts nothing.
pub const MEMORY_WATTS: RangeInclusive<f64> = 0.0..=2000.0;

/// A counter is renewed only now and then, and may be read some time after the clock was.
pub const COUNTER_LAG_MS: u64 = 5000;
/// A counter that stands still for longer has stopped.
const LONGEST_STANDSTILL_MS: u64 = 30_000;

/// Whether something that draws `watts` can use that energy in that time.
pub fn can_use(watts: &RangeInclusive<f64>, joules: f64, ms: u64) -> bool {
    let least = watts.start() * ms.saturating_sub(LONGEST_STANDSTILL_MS) as f64 / 1000.0;
    let most = watts.end() * ms.saturating_add(COUNTER_LAG_MS) as f64 / 1000.0;
    (least..=most).contains(&joules)
}
