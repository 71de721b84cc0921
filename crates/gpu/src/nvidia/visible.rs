//! Which GPUs a CUDA program may use.

use gpuacct_record::Reason;

use crate::numbering::{Allocation, select};
use crate::{Device, Error, Selection};

/// What CUDA's variables say.
#[derive(Clone, Debug, Default)]
pub struct Visibility {
    pub list: Option<String>,
    pub is_in_pci_order: bool,
}

impl Visibility {
    pub fn of_this_process() -> Self {
        let list = std::env::var_os("CUDA_VISIBLE_DEVICES");
        Self {
            list: list.map(|list| list.to_string_lossy().into_owned()),
            is_in_pci_order: std::env::var("CUDA_DEVICE_ORDER")
                .is_ok_and(|order| order == "PCI_BUS_ID"),
        }
    }

    /// Where it can't be told which GPUs the list means, all are selected, with that as the
    /// shortfall.
    pub fn select(&self, inventory: &[Result<Device, Error>]) -> Selection {
        // CUDA leaves out the GPUs that a device cgroup denies.
        let allowed = inventory.iter().filter(|slot| **slot != Err(Error::NotPermitted));
        let all = select(&Allocation::WholeNode, &allowed.cloned().collect::<Vec<_>>());
        let Some(list) = &self.list else { return all };
        let names = || list.split(',').map(str::trim);
        // CUDA takes the list up to its first entry that names no device.
        let mut devices: Vec<_> = names().map_while(|name| named(name, &all.devices)).collect();
        devices.sort_by_key(|device| (device.index, &device.uuid));
        devices.dedup();
        let has_numbers = names().next().is_some_and(|name| name.parse::<usize>().is_ok());
        let is_unsure = if has_numbers {
            all.shortfall.is_some()
                || (devices.len() < all.devices.len() && !self.numbers_as_nvml(&all.devices))
        } else {
            // CUDA has other spellings too, such as a MIG instance by its GPU's UUID.
            devices.is_empty()
                && (list.starts_with("MIG-") || list.starts_with("GPU-"))
                && (all.shortfall.is_some() || all.devices.iter().any(Device::is_mig))
        };
        if is_unsure {
            return Selection { shortfall: Some(Reason::MappingAmbiguous), ..all };
        }
        let devices: Vec<_> = devices.into_iter().cloned().collect();
        Selection { count: devices.len() as u64, devices, shortfall: None }
    }

    /// NVML counts in the order of the PCI bus. CUDA puts the fastest GPU first, unless it is told
    /// not to.
    fn numbers_as_nvml(&self, all: &[Device]) -> bool {
        let is_one_model = all.windows(2).all(|pair| pair[0].model == pair[1].model);
        !all.iter().any(Device::is_mig) && (self.is_in_pci_order || is_one_model)
    }
}

/// The start of a UUID is enough, if no other has it.
fn named<'a>(name: &str, all: &'a [Device]) -> Option<&'a Device> {
    if let Ok(number) = name.parse::<usize>() {
        return all.get(number);
    }
    let mut found = all.iter().filter(|device| !name.is_empty() && device.uuid.starts_with(name));
    found.next().filter(|_| found.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(list: Option<&str>, models: &[&str], is_in_pci_order: bool) -> (Vec<u32>, bool) {
        let gpu = |(index, model): (u32, &&str)| match *model {
            "denied" => Err(Error::NotPermitted),
            _ => Ok(Device {
                index,
                uuid: format!("GPU-a{index}bc"),
                model: Some(model.to_string()),
                ..Device::default()
            }),
        };
        let inventory: Vec<_> = (0..).zip(models).map(gpu).collect();
        let selection =
            Visibility { list: list.map(str::to_owned), is_in_pci_order }.select(&inventory);
        assert_eq!(selection.count, selection.devices.len() as u64);
        (selection.devices.iter().map(|gpu| gpu.index).collect(), selection.shortfall.is_none())
    }

    #[test]
    fn the_list_is_read_as_cuda_reads_it() {
        let cases: [(Option<&str>, &[u32]); 10] = [
            (None, &[0, 1, 2]),
            (Some(""), &[]),
            (Some("-1"), &[]),
            (Some("NoDevFiles"), &[]),
            (Some("2, 0"), &[0, 2]),
            (Some("0,2,-1,1"), &[0, 2]),
            (Some("1,7,2"), &[1]),
            (Some("GPU-a2bc,GPU-a1"), &[1, 2]),
            (Some("GPU-a"), &[]),
            (Some("1,1"), &[1]),
        ];
        for (list, expected) in cases {
            assert_eq!(selected(list, &["H100"; 3], false), (expected.to_vec(), true), "{list:?}");
        }
    }

    #[test]
    fn numbers_skip_denied_gpus_and_are_not_trusted_among_mixed_models() {
        assert_eq!(selected(Some("0"), &["denied", "H100", "H100"], false), (vec![1], true));
        assert_eq!(selected(Some("0"), &["T400", "H100"], false), (vec![0, 1], false));
        assert_eq!(selected(Some("0"), &["T400", "H100"], true), (vec![0], true));
        assert_eq!(selected(Some("1,0"), &["T400", "H100"], false), (vec![0, 1], true));
        assert_eq!(selected(Some("GPU-a1"), &["T400", "H100"], false), (vec![1], true));
    }
}
