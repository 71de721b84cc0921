//! From what Slurm says of the job's GPUs to devices. Where that is ambiguous, nothing is guessed.

use gpuacct_record::Reason;
use serde::{Deserialize, Serialize};

use crate::{Device, Error, Selection};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Allocation {
    /// Slurm doesn't manage this node's GPUs, so they are all the job's.
    WholeNode,
    Listed {
        /// Positions in Slurm's list.
        positions: Vec<u32>,
        /// Those of the same GPUs that Slurm named by UUID.
        uuids: Vec<String>,
        numbering: Numbering,
    },
}

/// How Slurm's list was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Numbering {
    /// The list came from gres.conf. This has the minor number at each position.
    Files(Vec<Option<u32>>),
    /// AutoDetect made the list, in the driver's order. Slurm may use only some minors, or only so many
    /// GPUs.
    #[serde(rename = "Nvml")]
    Driver {
        minors: Vec<u32>,
        count: Option<u64>,
    },
    /// AutoDetect made the list without the vendor's library, in the order of the minors.
    Minors {
        minors: Vec<u32>,
    },
    /// The reader is inside the job's device cgroup, and sees only the job's GPUs.
    Confined,
    Unknown,
}

impl Allocation {
    pub fn count(&self) -> Option<u64> {
        match self {
            Self::WholeNode => None,
            Self::Listed { positions, uuids, .. } => Some(positions.len().max(uuids.len()) as u64),
        }
    }
}

pub fn select(allocation: &Allocation, inventory: &[Result<Device, Error>]) -> Selection {
    let units: Vec<&Device> = inventory.iter().flatten().flat_map(units).collect();
    let errors: Vec<&Error> = inventory.iter().filter_map(|slot| slot.as_ref().err()).collect();
    let all = (units.len() + errors.len()) as u64;
    let count = allocation.count().unwrap_or(all);
    let mut found: Vec<&Device> = match allocation {
        Allocation::WholeNode => units,
        Allocation::Listed { uuids, .. } if uuids.len() as u64 == count => by_uuid(&units, uuids),
        Allocation::Listed { numbering: Numbering::Confined, .. } if all == count => units,
        Allocation::Listed { positions, uuids, numbering } => {
            let whole = by_position(numbering, positions, uuids.len(), inventory);
            [whole, by_uuid(&units, uuids)].concat()
        }
    };
    found.sort_by_key(|device| (device.index, &device.uuid));
    found.dedup();
    let shortfall = match errors.first() {
        _ if found.len() as u64 == count => None,
        Some(Error::Lost | Error::ResetRequired) => Some(Reason::GpuLost),
        Some(_) => Some(Reason::DriverError),
        None => Some(Reason::MappingAmbiguous),
    };
    Selection { count, devices: found.into_iter().cloned().collect(), shortfall }
}

/// What Slurm allocates of a GPU: its MIG instances, or else itself.
fn units(gpu: &Device) -> &[Device] {
    match gpu.instances.as_slice() {
        [] => std::slice::from_ref(gpu),
        instances => instances,
    }
}

fn by_uuid<'a>(units: &[&'a Device], uuids: &[String]) -> Vec<&'a Device> {
    let named = |device: &&Device| uuids.contains(&device.uuid);
    units.iter().copied().filter(named).collect()
}

/// The whole GPUs at `positions`, if every order that Slurm may have used gives the same ones.
fn by_position<'a>(
    numbering: &Numbering,
    positions: &[u32],
    mig_instances: usize,
    inventory: &'a [Result<Device, Error>],
) -> Vec<&'a Device> {
    let pick = |order: &Vec<Place<'a>>| {
        let places = positions.iter().map(|&at| order.get(at as usize).copied());
        let places: Vec<_> = places.collect::<Option<_>>()?;
        let on_mig = places.iter().flatten().filter(|device| device.is_mig()).count();
        let whole = places.into_iter().flatten().filter(|device| !device.is_mig());
        (on_mig == mig_instances).then(|| whole.collect::<Vec<_>>())
    };
    let mut picks: Vec<_> = orders(numbering, inventory).iter().filter_map(pick).collect();
    picks.dedup();
    match picks.len() {
        1 => picks.remove(0),
        _ => Vec::new(),
    }
}

/// A position in Slurm's list, and the device there if it could be identified.
type Place<'a> = Option<&'a Device>;

fn orders<'a>(
    numbering: &Numbering,
    inventory: &'a [Result<Device, Error>],
) -> Vec<Vec<Place<'a>>> {
    let gpus = || inventory.iter().flatten();
    let whole_gpu =
        |minor: u32| gpus().find(|gpu| gpu.minor == Some(minor) && gpu.instances.is_empty());
    let all_minors = || {
        let minors = inventory.iter().map(|slot| slot.as_ref().ok()?.minor);
        let mut minors: Vec<u32> = minors.collect::<Option<_>>()?;
        minors.sort_unstable();
        Some(minors)
    };
    let in_driver_order = |minors: &[u32]| -> Vec<Place<'a>> {
        let listed = |gpu: &Device| {
            minors.is_empty() || gpu.minor.is_some_and(|minor| minors.contains(&minor))
        };
        let places = |slot: &'a Result<Device, Error>| match slot {
            Ok(gpu) if listed(gpu) => units(gpu).iter().map(Some).collect(),
            Ok(_) => vec![],
            Err(_) => vec![None],
        };
        inventory.iter().flat_map(places).collect()
    };
    match numbering {
        Numbering::Files(minors) => vec![minors.iter().map(|&minor| whole_gpu(minor?)).collect()],
        Numbering::Minors { minors } => {
            let mut minors = match minors.as_slice() {
                [] => all_minors().unwrap_or_default(),
                listed => listed.to_vec(),
            };
            minors.sort_unstable();
            vec![minors.into_iter().map(whole_gpu).collect()]
        }
        Numbering::Driver { minors, count } => {
            let order = in_driver_order(minors);
            let has_mig = order.iter().flatten().any(|device| device.is_mig());
            let has_parts = gpus().any(|gpu| gpu.part_of.is_some());
            let expected = (!minors.is_empty() && !has_mig).then_some(minors.len() as u64);
            match expected.or(*count).map(|count| count as usize) {
                // Slurm's releases differ on whether MIG instances stand in place or at the end.
                count if has_mig && count.is_none_or(|count| count == order.len()) => {
                    let mut whole_first = order.clone();
                    whole_first.sort_by_key(|place| place.is_some_and(Device::is_mig));
                    vec![order, whole_first]
                }
                count if count.is_none_or(|count| count == order.len()) => vec![order],
                // When Slurm is told to use fewer GPUs than it finds, it takes the lowest minors.
                // A library that knows no partitions finds fewer too, but other ones.
                Some(count)
                    if count < order.len() && minors.is_empty() && !has_mig && !has_parts =>
                {
                    let lowest = all_minors().map(|all| in_driver_order(&all[..count]));
                    lowest.into_iter().collect()
                }
                _ => Vec::new(),
            }
        }
        Numbering::Confined | Numbering::Unknown => Vec::new(),
    }
}
