//! GPU Performance Monitoring, on Hopper and later: means between two samples.

use std::time::{Duration, Instant};

use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::gpm::gpm_metrics_get;
use nvml_wrapper::{Device, GpmSample};

use crate::{Pipe, PipeSample};

const MIN_DISTANCE: Duration = Duration::from_millis(105);
/// The driver gives shares of over 100 %, which count as 100. Far larger ones are errors.
const MAX_PERCENT: f64 = 1000.0;
const MAX_MIB_PER_SEC: f64 = 1e8;

const METRICS: [(Pipe, GpmMetricId, f64); 12] = [
    (Pipe::Busy, GpmMetricId::GraphicsUtil, MAX_PERCENT),
    (Pipe::Sm, GpmMetricId::SmUtil, MAX_PERCENT),
    (Pipe::Occupancy, GpmMetricId::SmOccupancy, MAX_PERCENT),
    (Pipe::Tensor, GpmMetricId::AnyTensorUtil, MAX_PERCENT),
    (Pipe::Fp64, GpmMetricId::Fp64Util, MAX_PERCENT),
    (Pipe::Fp32, GpmMetricId::Fp32Util, MAX_PERCENT),
    (Pipe::Fp16, GpmMetricId::Fp16Util, MAX_PERCENT),
    (Pipe::Dram, GpmMetricId::DramBwUtil, MAX_PERCENT),
    (Pipe::PcieTx, GpmMetricId::PcieTxPerSec, MAX_MIB_PER_SEC),
    (Pipe::PcieRx, GpmMetricId::PcieRxPerSec, MAX_MIB_PER_SEC),
    (Pipe::NvlinkTx, GpmMetricId::NvlinkTotalTxPerSec, MAX_MIB_PER_SEC),
    (Pipe::NvlinkRx, GpmMetricId::NvlinkTotalRxPerSec, MAX_MIB_PER_SEC),
];

#[derive(Default)]
pub struct Reader<'a> {
    supported: Option<bool>,
    last: Option<(GpmSample<'a>, Instant)>,
}

impl<'a> Reader<'a> {
    /// `instance` is the number of a MIG instance on `gpu`.
    pub fn read(&mut self, gpu: &Device<'a>, instance: Option<u32>) -> Option<PipeSample> {
        // The wrapper panics when it drops a sample and the driver has no way to free one.
        let usable =
            || gpu.nvml().lib().nvmlGpmSampleFree.is_ok() && gpu.gpm_support().unwrap_or(false);
        let too_soon = self.last.as_ref().is_some_and(|(_, at)| at.elapsed() < MIN_DISTANCE);
        if !*self.supported.get_or_insert_with(usable) || too_soon {
            return None;
        }
        let sample = match instance {
            Some(instance) => gpu.gpm_mig_sample(instance),
            None => gpu.gpm_sample(),
        };
        let (earlier, taken_at) = self.last.replace((sample.ok()?, Instant::now()))?;
        let (later, now) = self.last.as_ref()?;
        let ids = METRICS.map(|(_, id, _)| id);
        let results = gpm_metrics_get(gpu.nvml(), &earlier, later, &ids).ok()?;
        let means = (METRICS.iter().zip(results)).filter_map(|(&(pipe, _, max), result)| {
            let value = result.ok()?.value;
            let clamped = if max == MAX_PERCENT { value.min(100.0) } else { value };
            (0.0..max).contains(&value).then_some((pipe, clamped))
        });
        Some(PipeSample {
            over_ms: now.duration_since(taken_at).as_millis() as u64,
            means: means.collect(),
        })
    }
}
