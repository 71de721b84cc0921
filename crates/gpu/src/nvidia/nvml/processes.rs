//! The processes on a GPU. Each of NVML's three lists takes a lock that the job's own calls need, so
//! they are asked for only when something has changed.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;

use super::raw::{self, ProcessList};
use super::sentinels::positive_bytes;
use crate::Running;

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
    let compute = raw::processes(device, ProcessList::Compute)?;
    let graphics = raw::processes(device, ProcessList::Graphics).unwrap_or_default();
    let mps = raw::processes(device, ProcessList::Mps).unwrap_or_default();
    let mut running = BTreeMap::new();
    for (list, mps_client) in [(graphics, false), (compute, false), (mps, true)] {
        for (pid, bytes) in list {
            running.insert(pid, Running { pid, bytes: positive_bytes(bytes), mps_client });
        }
    }
    Ok(running.into_values().collect())
}
