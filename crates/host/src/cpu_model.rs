//! Which x86 CPU the node has. Some counters mean different things on different models.

use std::path::Path;

use gpuacct_os::read;

/// The kernel's number for that vendor.
const INTEL: u16 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuModel {
    vendor: u16,
    family: u16,
    model: u16,
}

impl CpuModel {
    /// The file begins as `cpu:type:x86,ven0000fam0006mod00AD`. Unlike /proc/cpuinfo, it costs
    /// the job's cores nothing to read.
    pub fn read(root: &Path) -> Option<Self> {
        let text = read::text(&root.join("sys/devices/system/cpu/modalias"))?;
        let number = |key| u16::from_str_radix(text.split_once(key)?.1.get(..4)?, 16).ok();
        Some(Self { vendor: number("x86,ven")?, family: number("fam")?, model: number("mod")? })
    }

    pub fn is_intel(self) -> bool {
        self.vendor == INTEL
    }

    /// These are Granite Rapids, Sierra Forest and their kin.
    pub fn has_two_schedulers_a_memory_channel(self) -> bool {
        self.is_intel() && self.family == 6 && [0xAD, 0xAE, 0xAF, 0xB6, 0xDD].contains(&self.model)
    }
}
