//! The [`Driver`] that asks `libnvidia-ml.so.1`.

mod accounting;
mod answers;
mod fields;
mod gpm;
mod processes;
mod raw;
mod sentinels;

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_record::{Fabric, Ticket, xid_hits_whole_gpu};
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{EventSet, Nvml};

use self::answers::{noted, noted_handle};
use self::sentinels::{MAX_MILLIWATTS, megahertz, percent};
use crate::driver::{MAX_BYTES, positive_bytes};
use crate::support::Library;
use crate::{Buffer, Counter, Device, Driver, Error, PipeSample, Rating, Sample, Xid};

/// An error storm must not keep the reader from its other work.
const MAX_XIDS_AT_ONCE: usize = 64;

/// While this is open, no GPU that it has asked about can be reset or repartitioned.
struct Opened(Nvml);

pub fn open() -> Result<Box<dyn Library>, Error> {
    Ok(Box::new(Opened(noted_handle("Init", Nvml::init())?)))
}

impl Library for Opened {
    fn driver_of(&self, only: Option<BTreeSet<u32>>) -> Box<dyn Driver + '_> {
        let (handles, listening) = Default::default();
        Box::new(NvmlDriver { nvml: &self.0, only, handles, events: None, listening })
    }

    /// NVML can't release a single GPU, so it is opened anew. Without persistence mode a GPU would
    /// shut down and take seconds to come back, so then all stay held.
    fn let_go_of_others(
        self: Box<Self>,
        needed: &BTreeSet<u32>,
    ) -> Result<Box<dyn Library>, Error> {
        let has_others = self.0.device_count().is_ok_and(|count| count as usize > needed.len());
        if !has_others || needed.iter().any(|&index| self.persistence_is_on(index) != Some(true)) {
            return Ok(self);
        }
        self.close();
        open()
    }

    /// Unlike dropping it, this doesn't panic when the driver has no `nvmlShutdown`.
    fn close(self: Box<Self>) {
        match self.0.lib().nvmlShutdown {
            Ok(_) => drop(self),
            Err(_) => std::mem::forget(self),
        }
    }

    fn driver_version(&self) -> Option<String> {
        self.0.sys_driver_version().ok()
    }

    fn has_modes(&self) -> bool {
        true
    }

    fn persistence_is_on(&self, index: u32) -> Option<bool> {
        self.0.device_by_index(index).ok()?.is_in_persistent_mode().ok()
    }
}

struct NvmlDriver<'a> {
    nvml: &'a Nvml,
    only: Option<BTreeSet<u32>>,
    handles: BTreeMap<String, Handle<'a>>,
    events: Option<EventSet<'a>>,
    listening: Vec<String>,
}

struct Handle<'a> {
    device: nvml_wrapper::Device<'a>,
    /// For a MIG instance: its GPU, and its number there.
    parent: Option<(nvml_wrapper::Device<'a>, Option<u32>)>,
    accounting: accounting::Reader,
    gpm: gpm::Reader<'a>,
    fields: fields::Reader,
    processes: processes::Reader,
}

impl<'a> Handle<'a> {
    fn board(&self) -> &nvml_wrapper::Device<'a> {
        self.parent.as_ref().map_or(&self.device, |(gpu, _)| gpu)
    }
}

impl<'a> NvmlDriver<'a> {
    /// A device that was there at the job's start and can't be found now is lost.
    fn handle(&mut self, uuid: &str) -> Result<&mut Handle<'a>, Error> {
        self.handles.get_mut(uuid).ok_or(Error::Lost)
    }

    fn describe_gpu(&mut self, index: u32) -> Result<Device, Error> {
        let gpu = noted_handle("HandleByIndex", self.nvml.device_by_index(index))?;
        let mig_is_on = noted("MigMode", gpu.mig_mode()).is_ok_and(|mode| mode.current == 1);
        let slots =
            mig_is_on.then(|| noted("MaxMigDeviceCount", gpu.mig_device_count())).transpose()?;
        let mut instances = Vec::new();
        // NVML has 7 slots at most, and the empty ones give an error.
        for slot in 0..slots.unwrap_or_default().min(64) {
            if let Ok(instance) =
                noted_handle("MigDeviceHandleByIndex", gpu.mig_device_by_index(slot))
            {
                let parent = (self.nvml.device_by_index(index)?, raw::gpu_instance_id(&instance));
                instances.push(self.describe(index, instance, Some(parent))?);
            }
        }
        let minor =
            noted("MinorNumber", gpu.minor_number()).ok().filter(|&minor| minor != u32::MAX);
        Ok(Device { minor, instances, ..self.describe(index, gpu, None)? })
    }

    fn describe(
        &mut self,
        index: u32,
        device: nvml_wrapper::Device<'a>,
        parent: Option<(nvml_wrapper::Device<'a>, Option<u32>)>,
    ) -> Result<Device, Error> {
        let described = Device {
            index,
            uuid: noted("UUID", device.uuid())?,
            instance_id: parent.as_ref().and_then(|(_, id)| *id),
            model: noted("Name", device.name()).ok(),
            total_bytes: raw::memory(&device).and_then(|(total, _)| positive_bytes(total)),
            ..Device::default()
        };
        let handle = Handle {
            device,
            parent,
            accounting: accounting::Reader::default(),
            gpm: gpm::Reader::default(),
            fields: fields::Reader::default(),
            processes: processes::Reader::default(),
        };
        self.handles.insert(described.uuid.clone(), handle);
        Ok(described)
    }
}

impl Driver for NvmlDriver<'_> {
    fn devices(&mut self) -> Result<Vec<Result<Device, Error>>, Error> {
        let indices = match (&self.only, noted("Count", self.nvml.device_count())?) {
            (Some(only), _) => only.clone(),
            (None, count @ ..=1024) => (0..count).collect(),
            (None, count) => return Err(Error::Failed(format!("the driver claims {count} GPUs"))),
        };
        Ok(indices.into_iter().map(|index| self.describe_gpu(index)).collect())
    }

    fn accounting_is_on(&mut self, uuid: &str) -> Result<bool, Error> {
        Ok(noted("AccountingMode", self.handle(uuid)?.device.is_accounting_enabled())?)
    }

    fn turn_accounting_on(&mut self, uuid: &str) -> Result<(), Error> {
        Ok(noted("DeviceSetAccountingMode", self.handle(uuid)?.device.set_accounting(true))?)
    }

    fn accounting(&mut self, uuid: &str) -> Result<Buffer, Error> {
        let handle = self.handle(uuid)?;
        handle.accounting.read(&handle.device)
    }

    fn sample(&mut self, uuid: &str) -> Result<Sample, Error> {
        let Handle { device, accounting, processes, .. } = self.handle(uuid)?;
        let rates = unless_failed(noted("UtilizationRates", device.utilization_rates()))?;
        let used_bytes =
            raw::memory(device).map(|(_, used)| used).filter(|&bytes| bytes < MAX_BYTES);
        let running =
            unless_failed(processes.list(device, accounting.fresh_pids().zip(used_bytes)))?;
        let power_mw = noted("PowerUsage", device.power_usage())
            .ok()
            .filter(|mw| (1..MAX_MILLIWATTS).contains(mw));
        Ok(Sample {
            util_pct: rates.as_ref().and_then(|rates| percent(rates.gpu)),
            mem_busy_pct: rates.and_then(|rates| percent(rates.memory)),
            used_bytes,
            power_mw: power_mw.map(u64::from),
            running,
        })
    }

    fn counters(&mut self, uuid: &str) -> BTreeMap<Counter, u64> {
        self.handle(uuid)
            .map(|handle| {
                handle.fields.read(handle.parent.as_ref().map_or(&handle.device, |(gpu, _)| gpu))
            })
            .unwrap_or_default()
    }

    fn rating(&mut self, uuid: &str) -> Rating {
        let driver = noted("SystemGetDriverVersion", self.nvml.sys_driver_version()).ok();
        let Ok(handle) = self.handle(uuid) else { return Rating::default() };
        let gpu = handle.board();
        let pci = noted("PciInfo", gpu.pci_info())
            .ok()
            .map(|pci| format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device));
        let limit = noted("PowerManagementDefaultLimit", gpu.power_management_limit_default())
            .ok()
            .filter(|mw| (1..MAX_MILLIWATTS).contains(mw));
        let (model, power_limit_mw) = (noted("Name", gpu.name()).ok(), limit.map(u64::from));
        Rating {
            power_limit_mw,
            held_power_mw: model
                .and_then(|model| super::models::held_power_mw(&model, power_limit_mw)),
            top_clock_mhz: noted("MaxClockInfo", gpu.max_clock_info(Clock::SM))
                .ok()
                .and_then(megahertz),
            ticket: Ticket {
                serial: noted("Serial", gpu.serial()).ok(),
                pci,
                driver,
                vbios: noted("VbiosVersion", gpu.vbios_version()).ok(),
                ..Ticket::default()
            },
            resets_unasked: false,
        }
    }

    fn clock_mhz(&mut self, uuid: &str) -> Option<u64> {
        megahertz(noted("ClockInfo", self.handle(uuid).ok()?.board().clock_info(Clock::SM)).ok()?)
    }

    fn recovery_action(&mut self, uuid: &str) -> Option<String> {
        fields::recovery_action(self.handle(uuid).ok()?.board()).map(str::to_owned)
    }

    fn busy_by_process(&mut self, uuid: &str, since_us: u64) -> Result<BTreeMap<u32, u64>, Error> {
        Ok(processes::busy_since(&self.handle(uuid)?.device, since_us)?)
    }

    fn own_answers(&mut self) -> Vec<String> {
        crate::answers::take()
    }

    fn pipes(&mut self, uuid: &str) -> Option<PipeSample> {
        let handle = self.handle(uuid).ok()?;
        match &handle.parent {
            Some((gpu, instance)) => handle.gpm.read(gpu, Some((*instance)?)),
            None => handle.gpm.read(&handle.device, None),
        }
    }

    fn fabric(&mut self, uuid: &str) -> Option<Fabric> {
        raw::fabric(self.handle(uuid).ok()?.board())
    }

    fn listen_for_xids(&mut self, uuid: &str) -> Result<(), Error> {
        let events = match &mut self.events {
            Some(events) => events,
            // The wrapper panics when it drops a set that the driver has no way to free.
            None if self.nvml.lib().nvmlEventSetFree.is_err() => return Err(Error::Unsupported),
            none => none.insert(noted_handle("EventSetCreate", self.nvml.create_event_set())?),
        };
        let board = self.handles.get(uuid).ok_or(Error::Lost)?.board();
        let same_board =
            |other: &String| raw::address(self.handles[other].board()) == raw::address(board);
        if !self.listening.iter().any(same_board) {
            raw::register_for_xids(board, events)?;
        }
        self.listening.push(uuid.to_owned());
        Ok(())
    }

    fn xids(&mut self) -> Result<Vec<Xid>, Error> {
        let mut xids = Vec::new();
        let Some(events) = &self.events else { return Ok(xids) };
        for _ in 0..MAX_XIDS_AT_ONCE {
            let event = match raw::next_xid(self.nvml, events) {
                Ok(Some(event)) => event,
                Err(error) if xids.is_empty() => return Err(error),
                _ => break,
            };
            let hit = |uuid: &&String| {
                let handle = &self.handles[*uuid];
                let instance = handle.parent.as_ref().and_then(|(_, instance)| *instance);
                let other_instance = event.instance.zip(instance).is_some_and(|(a, b)| a != b);
                let is_confined = !xid_hits_whole_gpu(event.code, None);
                raw::address(handle.board()) == event.device && !(other_instance && is_confined)
            };
            let uuid = self.listening.iter().find(hit).cloned();
            xids.extend(uuid.map(|uuid| Xid { uuid, code: event.code, instance: event.instance }));
        }
        Ok(xids)
    }
}

/// Only a GPU that is lost or needs a reset gives an error. Any other figure is just unknown.
fn unless_failed<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, Error> {
    match answer.map_err(Error::from) {
        Err(failure @ (Error::Lost | Error::ResetRequired)) => Err(failure),
        other => Ok(other.ok()),
    }
}

impl From<NvmlError> for Error {
    fn from(error: NvmlError) -> Self {
        match error {
            NvmlError::LibloadingError(_) | NvmlError::DriverNotLoaded => {
                Self::NoDriver(format!("no NVIDIA driver: {error}"))
            }
            NvmlError::NotSupported
            | NvmlError::FailedToLoadSymbol(_)
            | NvmlError::FunctionNotFound => Self::Unsupported,
            NvmlError::NoPermission => Self::NotPermitted,
            NvmlError::GpuLost => Self::Lost,
            NvmlError::ResetRequired => Self::ResetRequired,
            other => Self::Failed(other.to_string()),
        }
    }
}
