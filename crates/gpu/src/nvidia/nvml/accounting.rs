//! Reads a GPU's accounting buffer with as few calls as it can.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;

use super::answers::noted;
use super::raw;
use super::sentinels::percent;
use crate::driver::positive_bytes;
use crate::{Buffer, Error, ProcessRecord};

/// The list can grow between the call that asks its size and the one that fetches it.
const TRIES: usize = 8;
/// The first try has room for this many more PIDs than the last list had.
const SPARE_ROOM: u32 = 64;

#[derive(Default)]
pub struct Reader {
    pids: Vec<u32>,
    is_fresh: bool,
    finished: BTreeMap<u32, ProcessRecord>,
}

impl Reader {
    pub fn read(&mut self, device: &Device) -> Result<Buffer, Error> {
        let room = self.pids.len() as u32 + SPARE_ROOM;
        let mut pids = noted("AccountingPids", raw::accounting_pids(device, room))
            .or_else(|_| retry(|| noted("AccountingPids", device.accounting_pids())))?;
        // A list that shrank between the two calls ends in zeros.
        pids.retain(|&pid| pid != 0);
        if pids != self.pids {
            self.finished.clear();
        }
        // A process that reopens the GPU replaces its own record, and the list looks the same.
        if let Some(newest) = pids.iter().rfind(|pid| self.finished.contains_key(pid)) {
            self.finished.remove(newest);
        }
        let mut buffer = Buffer::default();
        for (position, &pid) in pids.iter().enumerate() {
            if pids[..position].contains(&pid) {
                buffer.listed_twice.push(pid);
                continue;
            }
            match self.record(device, pid) {
                Ok(record) => buffer.records.push(record),
                Err(NvmlError::NotFound) => buffer.evicted.push(pid),
                Err(error) => return Err(error.into()),
            }
        }
        (self.pids, self.is_fresh) = (pids, true);
        Ok(buffer)
    }

    /// Gives the buffer's PIDs and how many have ended, once after each reading of it.
    pub fn fresh_pids(&mut self) -> Option<(Vec<u32>, usize)> {
        std::mem::take(&mut self.is_fresh).then(|| (self.pids.clone(), self.finished.len()))
    }

    fn record(&mut self, device: &Device, pid: u32) -> Result<ProcessRecord, NvmlError> {
        if let Some(record) = self.finished.get(&pid) {
            return Ok(*record);
        }
        let stats = retry(|| noted("AccountingStats", device.accounting_stats_for(pid)))?;
        let record = ProcessRecord {
            pid,
            start_us: stats.start_time,
            running: stats.is_running,
            lifetime_ms: stats.time,
            util_pct: stats.gpu_utilization.and_then(percent),
            peak_bytes: stats.max_memory_usage.and_then(positive_bytes),
        };
        if !record.running {
            self.finished.insert(pid, record);
        }
        Ok(record)
    }
}

fn retry<T>(call: impl Fn() -> Result<T, NvmlError>) -> Result<T, NvmlError> {
    for _ in 1..TRIES {
        match call() {
            Err(NvmlError::InsufficientSize(_) | NvmlError::Unknown) => {}
            settled => return settled,
        }
    }
    call()
}
