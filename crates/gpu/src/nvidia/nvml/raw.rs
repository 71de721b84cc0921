//! The NVML calls that nvml-wrapper lacks, or gives too little of.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::mem::{size_of, zeroed};

use gpuacct_record::{Fabric, FabricState};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, EventSet, GpmSample, Nvml};
use nvml_wrapper_sys::bindings as sys;

use super::answers::{note, noted};
use crate::Error;

/// A field's id, and its scope, such as a link's number.
pub type Field = (u32, u32);

const XID_EVENTS: u64 = sys::nvmlEventTypeXidCriticalError as u64;
const USUAL_PROCESSES: u32 = 64;
const MAX_PROCESSES: u32 = 32_768;

pub struct XidEvent {
    pub device: usize,
    pub instance: Option<u32>,
    pub code: u64,
}

/// Gives the address by which events name this device.
pub fn address(device: &Device) -> usize {
    // SAFETY: the handle is only compared.
    unsafe { device.handle() as usize }
}

/// Reads those of the fields that the device has. Use only ids below 251, because later ones moved
/// in driver 580.82.
pub fn field_values(
    device: &Device,
    wanted: impl IntoIterator<Item = Field>,
) -> BTreeMap<Field, u64> {
    let request = |(id, scope): Field| sys::nvmlFieldValue_t {
        fieldId: id,
        scopeId: scope,
        // SAFETY: the struct is plain numbers.
        ..unsafe { zeroed() }
    };
    let mut fields: Vec<_> = wanted.into_iter().map(request).collect();
    let outcome =
        nvml_sym(device.nvml().lib().nvmlDeviceGetFieldValues.as_ref()).and_then(|call| {
            // SAFETY: the handle is live, and the count is the array's.
            nvml_try(unsafe { call(device.handle(), fields.len() as i32, fields.as_mut_ptr()) })
        });
    let as_given = |field: &sys::nvmlFieldValue_t| {
        // SAFETY: every bit pattern is a number.
        (field.fieldId, field.scopeId, field.nvmlReturn, field.valueType, unsafe {
            field.value.ullVal
        })
    };
    let all = outcome.as_ref().map(|()| fields.iter().map(as_given).collect::<Vec<_>>());
    note("FieldValues (id, scope, code, type, value)", all);
    let value = |field: &sys::nvmlFieldValue_t| {
        // SAFETY: every bit pattern is a number of either width.
        let (narrow, wide) = unsafe { (field.value.uiVal, field.value.ullVal) };
        let value = match field.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => {
                (narrow != u32::MAX).then_some(narrow.into())
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => {
                (wide < 1 << 62).then_some(wide)
            }
            _ => None,
        };
        let answered = outcome.is_ok() && nvml_try(field.nvmlReturn).is_ok();
        Some(((field.fieldId, field.scopeId), value.filter(|_| answered)?))
    };
    fields.iter().filter_map(value).collect()
}

/// Lists the accounting buffer's PIDs with one call, if they are no more than `room`. The wrapper
/// always asks for their number first.
pub fn accounting_pids(device: &Device, room: u32) -> Result<Vec<u32>, NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetAccountingPids.as_ref())?;
    let (mut count, mut pids) = (room, vec![0; room as usize]);
    // SAFETY: the handle is live, and the count is the array's.
    nvml_try(unsafe { call(device.handle(), &mut count, pids.as_mut_ptr()) })?;
    pids.truncate(count as usize);
    Ok(pids)
}

#[derive(Clone, Copy)]
pub enum ProcessList {
    Compute,
    Graphics,
    Mps,
}

/// Gives each process's PID and bytes. The wrapper lacks the calls of drivers before 510, and first
/// asks for the number of processes, which some libraries answer as if there were none.
pub fn processes(device: &Device, list: ProcessList) -> Result<Vec<(u32, u64)>, NvmlError> {
    let lib = device.nvml().lib();
    let (call, earlier) = match list {
        ProcessList::Compute => (
            &lib.nvmlDeviceGetComputeRunningProcesses_v3,
            &lib.nvmlDeviceGetComputeRunningProcesses_v2,
        ),
        ProcessList::Graphics => (
            &lib.nvmlDeviceGetGraphicsRunningProcesses_v3,
            &lib.nvmlDeviceGetGraphicsRunningProcesses_v2,
        ),
        ProcessList::Mps => (
            &lib.nvmlDeviceGetMPSComputeRunningProcesses_v3,
            &lib.nvmlDeviceGetMPSComputeRunningProcesses_v2,
        ),
    };
    let call = nvml_sym(call.as_ref().or(earlier.as_ref()))?;
    let mut room = USUAL_PROCESSES;
    loop {
        // SAFETY: the struct is plain numbers.
        let blank: sys::nvmlProcessInfo_t = unsafe { zeroed() };
        // Early releases of driver 535 write longer entries than their callers expect.
        let (mut count, mut found) = (room, vec![blank; 2 * room as usize]);
        // SAFETY: the handle is live, and the array holds more than the count.
        let outcome = nvml_try(unsafe { call(device.handle(), &mut count, found.as_mut_ptr()) });
        match outcome {
            Ok(()) if count <= room => {
                let found = found[..count as usize].iter();
                return Ok(found.map(|process| (process.pid, process.usedGpuMemory)).collect());
            }
            Ok(()) | Err(NvmlError::InsufficientSize(_)) if room < MAX_PROCESSES => room *= 8,
            other => return other.and(Err(NvmlError::InsufficientSize(None))),
        }
    }
}

/// Gives the total and the used bytes. Drivers before 510 have only the earlier call, which counts
/// the memory that the driver reserves as used.
pub fn memory(device: &Device) -> Option<(u64, u64)> {
    match noted("MemoryInfo_v2", device.memory_info()) {
        Ok(memory) => Some((memory.total, memory.used)),
        Err(_) if device.nvml().lib().nvmlDeviceGetMemoryInfo_v2.is_ok() => None,
        Err(_) => {
            let call = device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref().ok()?;
            let mut memory = sys::nvmlMemory_t { total: 0, free: 0, used: 0 };
            // SAFETY: the handle is live, and `memory` outlives the call.
            let outcome = nvml_try(unsafe { call(device.handle(), &mut memory) });
            noted("MemoryInfo (total, used)", outcome.map(|()| (memory.total, memory.used))).ok()
        }
    }
}

/// Gives the mean of each GPM metric between two samples. The wrapper lacks C2C's metrics.
pub fn gpm_means(earlier: &GpmSample, later: &GpmSample, ids: &[u32]) -> Option<Vec<Option<f64>>> {
    let call = later.nvml().lib().nvmlGpmMetricsGet.as_ref().ok()?;
    // SAFETY: the struct is numbers and pointers that may be null, and the samples outlive it.
    let mut request = unsafe {
        sys::nvmlGpmMetricsGet_t { sample1: earlier.handle(), sample2: later.handle(), ..zeroed() }
    };
    (request.version, request.numMetrics) = (sys::NVML_GPM_METRICS_GET_VERSION, ids.len() as u32);
    request
        .metrics
        .get_mut(..ids.len())?
        .iter_mut()
        .zip(ids)
        .for_each(|(metric, &id)| metric.metricId = id);
    // SAFETY: the samples are live, and the count is within the array.
    let outcome = nvml_try(unsafe { call(&mut request) });
    let metrics = request.metrics[..ids.len()].iter();
    let all = metrics.map(|metric| (metric.metricId, metric.nvmlReturn, metric.value));
    noted("GpmMetricsGet (id, code, value)", outcome.map(|()| all.collect::<Vec<_>>())).ok()?;
    let mean =
        |metric: &sys::nvmlGpmMetric_t| nvml_try(metric.nvmlReturn).ok().map(|()| metric.value);
    Some(request.metrics[..ids.len()].iter().map(mean).collect())
}

pub fn gpu_instance_id(mig: &Device) -> Option<u32> {
    let call = mig.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref().ok()?;
    let mut id = 0;
    // SAFETY: the handle is live, and `id` outlives the call.
    let outcome = nvml_try(unsafe { call(mig.handle(), &mut id) });
    noted("GpuInstanceId", outcome.map(|()| id)).ok().filter(|&id| id != u32::MAX)
}

pub fn fabric(gpu: &Device) -> Option<Fabric> {
    let call = gpu.nvml().lib().nvmlDeviceGetGpuFabricInfoV.as_ref().ok()?;
    // SAFETY: the struct is plain numbers, and version 2 is the start of every later one.
    let info = unsafe {
        let mut info: sys::nvmlGpuFabricInfoV_t = zeroed();
        info.version = size_of::<sys::nvmlGpuFabricInfo_v2_t>() as u32 | 2 << 24;
        let outcome = nvml_try(call(gpu.handle(), &mut info));
        let given = |()| (info.state, info.status, info.cliqueId, info.clusterUuid);
        noted("GpuFabricInfoV (state, code, clique, cluster)", outcome.map(given)).ok()?;
        info
    };
    let state = match u32::from(info.state) {
        sys::NVML_GPU_FABRIC_STATE_NOT_STARTED => FabricState::NotStarted,
        sys::NVML_GPU_FABRIC_STATE_IN_PROGRESS => FabricState::InProgress,
        sys::NVML_GPU_FABRIC_STATE_COMPLETED if nvml_try(info.status).is_ok() => {
            FabricState::Completed
        }
        sys::NVML_GPU_FABRIC_STATE_COMPLETED => FabricState::Failed,
        _ => return None,
    };
    let joined = state == FabricState::Completed;
    let cluster = u128::from_be_bytes(info.clusterUuid);
    Some(Fabric {
        state,
        cluster: (joined && cluster != 0).then(|| format!("{cluster:032x}")),
        clique: (joined && info.cliqueId != u32::MAX).then_some(info.cliqueId),
    })
}

/// This calls NVML directly, because the wrapper's call frees the whole set when one GPU refuses.
pub fn register_for_xids(gpu: &Device, events: &EventSet) -> Result<(), Error> {
    let lib = gpu.nvml().lib();
    let call = nvml_sym(lib.nvmlDeviceRegisterEvents.as_ref())?;
    // SAFETY: both handles are live.
    let outcome = nvml_try(unsafe { call(gpu.handle(), XID_EVENTS, events.handle()) });
    Ok(noted("DeviceRegisterEvents", outcome)?)
}

/// Takes the next event without waiting. The wrapper's own call would drop the MIG instance, and
/// Xids that it doesn't know.
pub fn next_xid(nvml: &Nvml, events: &EventSet) -> Result<Option<XidEvent>, Error> {
    let call = nvml_sym(nvml.lib().nvmlEventSetWait_v2.as_ref())?;
    // SAFETY: the set is live, and the struct is numbers and a pointer that may be null.
    let (outcome, data) = unsafe {
        let mut data: sys::nvmlEventData_t = zeroed();
        (nvml_try(call(events.handle(), &mut data, 0)), data)
    };
    let given = outcome.as_ref().map(|()| (data.eventType, data.eventData, data.gpuInstanceId));
    note("EventSetWait_v2 (type, data, instance)", given);
    match outcome {
        Err(NvmlError::Timeout) => Ok(None),
        Err(error) => Err(error.into()),
        Ok(()) if data.eventData >= u64::from(u32::MAX) => Err(Error::Unsupported),
        Ok(()) => Ok(Some(XidEvent {
            device: data.device as usize,
            instance: (data.gpuInstanceId != u32::MAX).then_some(data.gpuInstanceId),
            code: data.eventData,
        })),
    }
}
