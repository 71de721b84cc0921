//! Raw readings, and the one trait that gives them. Sentinels never get past it: they are `None`.

use std::collections::BTreeMap;

use gpuacct_record::{Fabric, Reason, Ticket, Vendor};
use serde::{Deserialize, Serialize};

use crate::Error;

/// No GPU draws this much.
pub const MAX_GPU_WATTS: u64 = 10_000;
/// No GPU has this much memory. Larger values are drivers' marks for "not available".
pub const MAX_BYTES: u64 = 1 << 50;

/// An open GPU always holds some memory. A driver says 0 where it doesn't know.
pub fn positive_bytes(bytes: u64) -> Option<u64> {
    (1..MAX_BYTES).contains(&bytes).then_some(bytes)
}

/// Devices are named by UUID, since the driver's index, the minor number and a program's order can
/// all differ. What has a default is what only some vendors' drivers have.
pub trait Driver {
    /// In the driver's order, with an error in place of a GPU that doesn't answer.
    fn devices(&mut self) -> Result<Vec<Result<Device, Error>>, Error>;
    fn accounting_is_on(&mut self, _uuid: &str) -> Result<bool, Error> {
        Err(Error::Unsupported)
    }
    fn turn_accounting_on(&mut self, _uuid: &str) -> Result<(), Error> {
        Err(Error::Unsupported)
    }
    fn accounting(&mut self, _uuid: &str) -> Result<Buffer, Error> {
        Err(Error::Unsupported)
    }
    /// Fails only for a lost GPU.
    fn sample(&mut self, uuid: &str) -> Result<Sample, Error>;
    fn counters(&mut self, uuid: &str) -> BTreeMap<Counter, u64>;
    /// Gives the means since the last call. The first call only starts the count.
    fn pipes(&mut self, _uuid: &str) -> Option<PipeSample> {
        None
    }
    fn fabric(&mut self, _uuid: &str) -> Option<Fabric> {
        None
    }
    fn listen_for_xids(&mut self, _uuid: &str) -> Result<(), Error> {
        Ok(())
    }
    /// Gives the Xid errors since the last call.
    fn xids(&mut self) -> Result<Vec<Xid>, Error> {
        Ok(Vec::new())
    }
    /// Lists the processes that can run kernels on other GPUs than those.
    fn on_other_gpus(&mut self, _uuids: &[&str]) -> Vec<u32> {
        Vec::new()
    }
    /// Gives what doesn't change during a job.
    fn rating(&mut self, _uuid: &str) -> Rating {
        Rating::default()
    }
    /// Gives the SMs' clock now, in MHz.
    fn clock_mhz(&mut self, _uuid: &str) -> Option<u64> {
        None
    }
    /// Gives each process's mean utilisation since that time of the wall clock, if it had any.
    fn busy_by_process(
        &mut self,
        _uuid: &str,
        _since_us: u64,
    ) -> Result<BTreeMap<u32, u64>, Error> {
        Err(Error::Unsupported)
    }
    /// Gives what the driver says that the GPU needs, as [`Ticket::recovery`] names it.
    fn recovery_action(&mut self, _uuid: &str) -> Option<String> {
        None
    }
    /// Gives the driver's own answers behind the readings since the last call, if they are kept.
    fn own_answers(&mut self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rating {
    /// The default power limit, which a site's own cap doesn't change. Without it, waiting is
    /// never told from work.
    pub power_limit_mw: Option<u64>,
    /// What this model is known to draw with a program on it and no kernel.
    pub held_power_mw: Option<u64>,
    pub top_clock_mhz: Option<u64>,
    /// Its node and its GPU are filled in later.
    pub ticket: Ticket,
    /// The driver resets it by itself, as after an uncorrected error. So a reset is no repair.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resets_unasked: bool,
}

/// What Slurm can give a job: a GPU, a MIG instance, a die or a partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub index: u32,
    pub uuid: String,
    pub minor: Option<u32>,
    pub model: Option<String>,
    pub total_bytes: Option<u64>,
    /// For a MIG instance, the number of its GPU instance.
    pub instance_id: Option<u32>,
    /// Its MIG instances.
    pub instances: Vec<Device>,
    #[serde(default)]
    pub vendor: Vendor,
    /// For a partition with an index of its own, the UUID of its whole GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<String>,
    /// It is given where the power sensor measures more than this GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sensor: Option<Sensor>,
    /// The number by which a program that sees all GPUs knows it, where the driver tells that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program_number: Option<u32>,
}

/// The driver gives each of a sensor's GPUs an equal part of its power and energy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sensor {
    pub id: String,
    pub gpus: u64,
    pub includes_cpu: bool,
}

impl Device {
    pub fn is_mig(&self) -> bool {
        self.uuid.starts_with("MIG-")
    }

    /// Names the piece of hardware that fails, and is replaced, as a whole.
    pub fn whole_uuid(&self) -> &str {
        self.part_of.as_deref().unwrap_or(&self.uuid)
    }
}

/// The driver's accounting buffer for one GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub records: Vec<ProcessRecord>,
    /// Reused PIDs, whose live process hides behind the finished record until it ends.
    pub listed_twice: Vec<u32>,
    /// PIDs that were listed, and gone by the time that they were looked up.
    pub evicted: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessRecord {
    pub pid: u32,
    /// When it started, by the wall clock.
    pub start_us: u64,
    pub running: bool,
    /// This is 0 while the process runs.
    pub lifetime_ms: u64,
    pub util_pct: Option<u64>,
    pub peak_bytes: Option<u64>,
}

/// A device's state at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub util_pct: Option<u64>,
    pub mem_busy_pct: Option<u64>,
    pub used_bytes: Option<u64>,
    pub power_mw: Option<u64>,
    pub running: Option<Vec<Running>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub bytes: Option<u64>,
    /// Its work runs in an MPS server, which the driver charges in its place.
    pub mps_client: bool,
}

/// Totals since the driver was loaded, for a whole GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Counter {
    EnergyMj,
    PowerThrottleNs,
    ThermalThrottleNs,
    SyncBoostThrottleNs,
    BoardLimitThrottleNs,
    EccCorrected,
    EccUncorrected,
    RemappedRows,
    PcieReplays,
    NvlinkErrors,
    NvlinkKib,
    HardwareThermalNs,
    PowerBrakeNs,
}

/// GPM's figures: per cent, or MiB a second for traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pipe {
    Busy,
    Sm,
    Occupancy,
    Tensor,
    Fp64,
    Fp32,
    Fp16,
    Dram,
    PcieTx,
    PcieRx,
    NvlinkTx,
    NvlinkRx,
    /// This one comes from [`Sample::mem_busy_pct`], not from GPM.
    MemBusy,
    Integer,
    /// C2C is the link between a GPU and a Grace CPU.
    C2cTx,
    C2cRx,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PipeSample {
    pub over_ms: u64,
    pub means: BTreeMap<Pipe, f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Xid {
    pub uuid: String,
    pub code: u64,
    /// The MIG instance that the driver names.
    pub instance: Option<u32>,
}

/// The devices that are a job's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// How many GPUs the job has, whether or not they were found.
    pub count: u64,
    pub devices: Vec<Device>,
    /// Why some of them were not found.
    pub shortfall: Option<Reason>,
}
