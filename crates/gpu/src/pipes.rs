//! Time-weighted means of a GPU's pipes over the job.

use std::collections::BTreeMap;

use gpuacct_record::Pipes;
use gpuacct_record::units::add_known;
use serde::{Deserialize, Serialize};
use serde_with::{As, MapSkipError, Same};

use crate::Pipe;

/// For each pipe, the sum of value × ms and the sum of ms.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PipeMeans(#[serde(with = "As::<MapSkipError<Same, Same>>")] BTreeMap<Pipe, (f64, u64)>);

impl PipeMeans {
    pub fn add(&mut self, pipe: Pipe, value: f64, over_ms: u64) {
        let (sum, ms) = self.0.entry(pipe).or_default();
        *sum += value * over_ms as f64;
        *ms += over_ms;
    }

    /// `nvlink_kib` is the counter's figure, for GPUs without GPM.
    pub fn summary(&self, nvlink_kib: Option<u64>, clock_pct: Option<u64>) -> Option<Pipes> {
        let known = |pipe| self.0.get(&pipe).filter(|(_, ms)| *ms > 0);
        let mean = |pipe| known(pipe).map(|(sum, ms)| (sum / *ms as f64).round() as u64);
        let mib = |pipe| known(pipe).map(|(sum, _)| (sum / 1000.0).round() as u64);
        let pipes = Pipes {
            sm_pct: mean(Pipe::Sm),
            occupancy_pct: mean(Pipe::Occupancy),
            tensor_pct: mean(Pipe::Tensor),
            fp64_pct: mean(Pipe::Fp64),
            fp32_pct: mean(Pipe::Fp32),
            fp16_pct: mean(Pipe::Fp16),
            dram_pct: mean(Pipe::Dram),
            mem_busy_pct: mean(Pipe::MemBusy).filter(|_| known(Pipe::Dram).is_none()),
            pcie_mib: add_known(mib(Pipe::PcieTx), mib(Pipe::PcieRx)),
            nvlink_mib: add_known(mib(Pipe::NvlinkTx), mib(Pipe::NvlinkRx))
                .or(nvlink_kib.map(|kib| kib / 1024)),
            clock_pct,
            flops_pct: mean(Pipe::Tensor)
                .zip(clock_pct)
                .map(|(tensor, clock)| (tensor * clock + 50) / 100),
        };
        (pipes != Pipes::default()).then_some(pipes)
    }
}
