//! The processes on a GPU. Each of NVML's three lists takes a lock that the job's own calls need, so
//! they are asked for only when something has changed.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;

use super::answers::noted;
use super::raw::{self, ProcessList};
use super::sentinels::percent;
use crate::Running;
use crate::driver::positive_bytes;

/// The accounting buffer's PIDs with how many have ended, and the memory in use.
type Signs = ((Vec<u32>, usize), u64);

#[derive(Default)]
pub struct Reader {
    signs: Option<Signs>,
    /// The list, once it was asked for twice under the same signs. An MPS client shows only in the
    /// memory in use, and may take its memory just before it is listed.
    settled: Option<Vec<Running>>,
}

impl Reader {
    /// Without `signs`, nothing tells whether the processes have changed.
    pub fn list(
        &mut self,
        device: &Device,
        signs: Option<Signs>,
    ) -> Result<Vec<Running>, NvmlError> {
        let is_unchanged = signs.is_some() && signs == self.signs;
        if let Some(running) = self.settled.as_ref().filter(|_| is_unchanged) {
            return Ok(running.clone());
        }
        (self.signs, self.settled) = (signs, None);
        let running = ask(device)?;
        self.settled = is_unchanged.then(|| running.clone());
        Ok(running)
    }
}

/// A process can be in several of the lists.
fn ask(device: &Device) -> Result<Vec<Running>, NvmlError> {
    let list = |call, list| noted(call, raw::processes(device, list));
    let compute = list("ComputeRunningProcesses", ProcessList::Compute)?;
    let graphics = list("GraphicsRunningProcesses", ProcessList::Graphics).unwrap_or_default();
    let mps = list("MPSComputeRunningProcesses", ProcessList::Mps).unwrap_or_default();
    let mut running = BTreeMap::new();
    for (list, mps_client) in [(graphics, false), (compute, false), (mps, true)] {
        for (pid, bytes) in list {
            running.insert(pid, Running { pid, bytes: positive_bytes(bytes), mps_client });
        }
    }
    Ok(running.into_values().collect())
}

/// The header promises one sample for each process. Should there be more, the latest counts.
pub fn busy_since(device: &Device, since_us: u64) -> Result<BTreeMap<u32, u64>, NvmlError> {
    let mut samples = match noted("ProcessUtilization", device.process_utilization_stats(since_us))
    {
        // No process has worked, or one has begun between the wrapper's two calls.
        Err(NvmlError::NotFound | NvmlError::InsufficientSize(_)) => Vec::new(),
        other => other?,
    };
    samples.sort_by_key(|sample| sample.timestamp);
    let known = samples.iter().filter(|sample| sample.pid != 0);
    Ok(known.filter_map(|sample| Some((sample.pid, percent(sample.sm_util)?))).collect())
}
