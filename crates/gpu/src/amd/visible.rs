//! Which GPUs a ROCm program may use.

use gpuacct_record::Reason;

use crate::{Device, Error, Selection};

/// What ROCm's variables say. HIP chooses among the GPUs that the runtime under it has chosen.
pub struct Visibility {
    runtime: Option<String>,
    hip: Option<String>,
}

impl Visibility {
    pub fn of_this_process() -> Self {
        let list = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let hip = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(list);
        Self {
            runtime: list("ROCR_VISIBLE_DEVICES"),
            hip: hip.into_iter().find(|list| !list.is_empty()),
        }
    }

    pub fn select(&self, inventory: &[Result<Device, Error>]) -> Selection {
        let mut all: Vec<_> = inventory.iter().flatten().collect();
        all.sort_by_key(|device| device.program_number);
        let lists = || self.runtime.iter().chain(&self.hip);
        // A partition's UUID depends on the kernel.
        let is_unsure = all.iter().any(|device| device.part_of.is_some())
            && lists().any(|list| list.to_uppercase().contains("GPU-"));
        let mut devices = self
            .runtime
            .as_ref()
            .filter(|_| !is_unsure)
            .map_or(all.clone(), |list| chosen(list, &all));
        // Slurm can set both to the same numbers. HIP then finds no GPU, but other programs do.
        let for_hip = self.hip.as_ref().filter(|_| !is_unsure).map(|list| chosen(list, &devices));
        devices = for_hip
            .filter(|found| !found.is_empty() || self.hip != self.runtime)
            .unwrap_or(devices);
        devices.sort_by_key(|device| device.index);
        Selection {
            count: devices.len() as u64,
            devices: devices.into_iter().cloned().collect(),
            shortfall: is_unsure.then_some(Reason::MappingAmbiguous),
        }
    }
}

/// The list ends at an entry that names no GPU, or one that it has named already.
fn chosen<'a>(list: &str, among: &[&'a Device]) -> Vec<&'a Device> {
    let named = |name: &str| {
        if let Ok(number) = name.parse::<usize>() {
            return among.get(number).copied();
        }
        let start = name.to_uppercase();
        let mut found = among
            .iter()
            .filter(|gpu| start.len() > 4 && gpu.uuid.to_uppercase().starts_with(&start));
        found.next().copied().filter(|_| found.next().is_none())
    };
    let mut chosen = Vec::new();
    for gpu in list.split(',').map_while(|name| named(name.trim())) {
        if chosen.contains(&gpu) {
            break;
        }
        chosen.push(gpu);
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_count_in_the_topologys_order_and_hips_within_the_runtimes() {
        let gpu = |(index, number)| {
            let uuid = format!("GPU-ab{index}c");
            Ok(Device { index, uuid, program_number: Some(number), ..Device::default() })
        };
        let mut inventory: Vec<_> = (0..).zip([2, 3, 1, 0]).map(gpu).collect();
        let select = |runtime: Option<&str>, hip: Option<&str>, inventory: &[_]| {
            let [runtime, hip] = [runtime, hip].map(|list| list.map(str::to_owned));
            let selection = Visibility { runtime, hip }.select(inventory);
            (selection.devices.iter().map(|gpu| gpu.index).collect(), selection.shortfall.is_none())
        };
        for (runtime, hip, expected) in [
            (None, None, vec![0, 1, 2, 3]),
            (Some(""), None, vec![]),
            (Some("0"), None, vec![3]),
            (Some("2, 0"), Some("0"), vec![0]),
            (Some("1,9,2"), None, vec![2]),
            (Some("1,1,2"), None, vec![2]),
            (Some("gpu-AB1,0"), None, vec![1, 3]),
            (Some("GPU-ab"), None, vec![]),
            (None, Some("-1"), vec![]),
            (None, Some("3"), vec![1]),
            (Some("2,3"), Some("2,3"), vec![0, 1]),
        ] {
            assert_eq!(select(runtime, hip, &inventory), (expected, true), "{runtime:?} {hip:?}");
        }
        inventory.iter_mut().flatten().for_each(|gpu| gpu.part_of = Some("GPU-1".into()));
        assert_eq!(select(Some("GPU-ab1c"), None, &inventory), (vec![0, 1, 2, 3], false));
    }
}
