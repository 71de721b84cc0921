//! What an H100 shows while it does one kind of thing. The figures are from public reports.

use serde::{Deserialize, Serialize};

/// The ids of GPM's metrics: busy, SMs, occupancy, tensor, DRAM, FP64, FP32 and FP16 in per cent,
/// then PCIe and NVLink in MiB a second, then integers in per cent and C2C in MiB a second.
pub const GPM_METRICS: [u32; 15] = [1, 2, 3, 5, 10, 11, 12, 13, 20, 21, 60, 61, 4, 100, 101];

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
pub enum Profile {
    /// A bit of everything
    #[default]
    Mixed,
    /// A collective that waits for a peer
    Waiting,
    /// Dense matrix products
    Dense,
    /// Healthy training, at the power cap
    Training,
    /// Work that is bound by memory, and draws little power
    Memory,
    /// FP32 work that leaves the tensor cores unused
    Fp32,
    /// Work on a Grace CPU's memory, which shows only as C2C traffic. Its figures are made up
    HostMemory,
    /// Arithmetic at the power cap that leaves the memory alone. Its figures are made up
    Arithmetic,
}

/// The figures of a GPU that is fully busy with it.
pub struct Look {
    pub watts: u64,
    pub memory_pct: u64,
    pub gpm: [u64; 15],
}

impl Profile {
    pub const ALL: [Self; 8] = [
        Self::Mixed,
        Self::Waiting,
        Self::Dense,
        Self::Training,
        Self::Memory,
        Self::Fp32,
        Self::HostMemory,
        Self::Arithmetic,
    ];

    pub fn look(self) -> Look {
        let (watts, memory_pct, gpm) = match self {
            Self::Mixed => {
                (300, 50, [100, 90, 50, 40, 60, 10, 30, 20, 100, 200, 1000, 2000, 0, 0, 0])
            }
            Self::Waiting => (150, 0, [100, 18, 4, 0, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 0]),
            Self::Dense => (630, 11, [101, 99, 20, 90, 9, 0, 1, 0, 5, 5, 0, 0, 0, 0, 0]),
            Self::Training => {
                (690, 30, [100, 90, 25, 45, 25, 0, 8, 2, 300, 900, 20_000, 20_000, 0, 0, 0])
            }
            Self::Memory => (200, 90, [100, 95, 80, 0, 85, 1, 1, 0, 5, 5, 0, 0, 0, 0, 0]),
            Self::Fp32 => (550, 25, [100, 95, 50, 0, 20, 0, 65, 0, 100, 300, 0, 0, 0, 0, 0]),
            Self::HostMemory => (180, 0, [100, 30, 10, 0, 0, 0, 0, 0, 2, 2, 0, 0, 2, 900, 90_000]),
            Self::Arithmetic => (700, 0, [100, 99, 60, 0, 0, 90, 0, 0, 2, 2, 0, 0, 5, 0, 0]),
        };
        Look { watts, memory_pct, gpm }
    }
}
