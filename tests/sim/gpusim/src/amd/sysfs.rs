//! The files of amdgpu and its compute driver. Unlike the kernel's, they are no fresher than the
//! last refresh, and no device cgroup hides any.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::table::Figures;
use crate::card::Card;
use crate::model::{Gpu, Time};
use crate::spec::{GpuSpec, Slot};

const KFD: &str = "devices/virtual/kfd/kfd";

/// What can be wrong with a board's table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Damage {
    /// It is of a revision that doesn't exist yet
    Later,
    Cut,
    /// The table and the plain files say "not available"
    AllOnes,
    /// The sensors can't be read, as during a reset
    Silent,
}

pub struct Sysfs {
    root: PathBuf,
    /// What the changing files hold now.
    written: BTreeMap<String, Vec<u8>>,
    pids: BTreeSet<u32>,
    /// These two go by the board's bus. The errors are the corrected and the uncorrected.
    pub damage: BTreeMap<u32, Damage>,
    pub errors: BTreeMap<u32, [u64; 2]>,
}

fn slot(gpu: &GpuSpec) -> Slot {
    gpu.amd.expect("all of the node's GPUs are AMD's")
}

fn board(bus: u32) -> String {
    format!("devices/virtual/pci0000:00/0000:{bus:02x}:00.0")
}

fn gpu_id(gpu: &GpuSpec) -> u32 {
    gpu.minor * 7919 % 65521
}

/// Gives the PCI device id, the architecture and the number of compute dies.
fn identity(card: Card) -> (u32, u32, u32) {
    match card {
        Card::Mi210 => (0x740f, 90010, 1),
        Card::Mi250x => (0x7408, 90010, 1),
        Card::Mi300a => (0x74a0, 90402, 6),
        Card::Mi300x => (0x74a1, 90402, 8),
        Card::Radeon => (0x164e, 100_306, 1),
        _ => panic!("{card:?} is not AMD's"),
    }
}

impl Sysfs {
    pub fn create(root: &Path, gpus: &[GpuSpec]) -> Self {
        let (written, pids, damage, errors) = Default::default();
        let sysfs = Self { root: root.to_owned(), written, pids, damage, errors };
        sysfs.write("module/amdgpu/initstate", "live");
        sysfs.write("module/amdgpu/version", "6.12.12");
        sysfs.write(&format!("{KFD}/topology/generation_id"), "1");
        fs::create_dir_all(root.join(KFD).join("proc")).unwrap();
        sysfs.link("class/kfd/kfd", KFD);
        sysfs.add_node(0, 0, "cpu_cores_count 64\nsimd_count 0\nvendor_id 0\ndevice_id 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\nhive_id 0", 1 << 36);
        (1..).zip(gpus).for_each(|(node, gpu)| sysfs.add_gpu(node, gpu));
        sysfs
    }

    fn add_node(&self, node: u32, id: u32, properties: &str, bytes: u64) {
        let write =
            |name, text: &str| self.write(&format!("{KFD}/topology/nodes/{node}/{name}"), text);
        write(
            "properties",
            &format!("{properties}\nmem_banks_count 1\ncaches_count 0\nio_links_count 0"),
        );
        write("gpu_id", &id.to_string());
        write("name", if id == 0 { "" } else { "ip discovery" });
        write("mem_banks/0/properties", &format!("heap_type {}\nsize_in_bytes {bytes}", id.min(1)));
        fs::create_dir_all(self.root.join(format!("{KFD}/topology/nodes/{node}/io_links")))
            .unwrap();
    }

    fn add_gpu(&self, node: u32, gpu: &GpuSpec) {
        let (Slot { bus, unique_id, partition, partitions, .. }, minor) = (slot(gpu), gpu.minor);
        let ((device_id, architecture, dies), bytes) =
            (identity(gpu.card), gpu.total_mib.unwrap_or(0) << 20);
        let properties = format!(
            "cpu_cores_count 0\nsimd_count 416\nsimd_per_cu 4\narray_count 8\nsimd_arrays_per_engine 1\ncu_per_simd_array 14\n\
             gfx_target_version {architecture}\nvendor_id 4098\ndevice_id {device_id}\nlocation_id {}\ndomain 0\n\
             drm_render_minor {minor}\nhive_id 0\nlocal_mem_size 0\nunique_id {unique_id}\nnum_xcc {}",
            bus << 8 | partition,
            dies / partitions
        );
        self.add_node(node, gpu_id(gpu), &properties, bytes);
        let device = if partition == 0 {
            board(bus)
        } else {
            format!("devices/virtual/platform/amdgpu_xcp_{minor}")
        };
        for name in [format!("card{}", minor - 128), format!("renderD{minor}")] {
            self.link(&format!("{device}/drm/{name}/device"), &device);
            self.link(&format!("class/drm/{name}"), &format!("{device}/drm/{name}"));
        }
        if partition > 0 {
            return;
        }
        let write = |name, text: &str| self.write(&format!("{device}/{name}"), text);
        self.link(&format!("bus/pci/devices/0000:{bus:02x}:00.0"), &device);
        write("vendor", "0x1002");
        write("device", &format!("{device_id:#06x}"));
        write("uevent", &format!("DRIVER=amdgpu\nPCI_SLOT_NAME=0000:{bus:02x}:00.0"));
        write("numa_node", "0");
        write("unique_id", &format!("{unique_id:016x}"));
        write("serial_number", &format!("6922{:08}", slot(gpu).sensor_bus));
        write("vbios_version", "113-SIMULATED-001");
        write("hwmon/hwmon1/name", "amdgpu");
        if dies > 1 {
            let mode = ["SPX", "DPX", "TPX", "QPX"].get(partitions as usize - 1).unwrap_or(&"CPX");
            write("current_compute_partition", mode);
            write("current_memory_partition", "NPS1");
        }
        // An APU has no memory of its own.
        if gpu.card != Card::Mi300a {
            write("mem_info_vram_total", &(bytes * u64::from(partitions)).to_string());
        }
    }

    /// Brings the readings and the processes up to date.
    pub fn refresh(&mut self, gpus: &[&Gpu], now: Time) {
        let mut files = BTreeMap::new();
        for first in gpus.iter().filter(|gpu| slot(&gpu.spec).partition == 0) {
            let bus = slot(&first.spec).bus;
            let readings = self.readings(first, gpus, now).into_iter();
            files.extend(readings.map(|(name, bytes)| (format!("{}/{name}", board(bus)), bytes)));
        }
        let pids: BTreeSet<_> =
            gpus.iter().flat_map(|gpu| gpu.live.values()).map(|process| process.pid).collect();
        for (pid, gpu) in pids.iter().flat_map(|pid| gpus.iter().map(move |gpu| (pid, gpu))) {
            let (id, own) =
                (gpu_id(&gpu.spec), || gpu.live.values().filter(|process| process.pid == *pid));
            let bytes: u64 = own().map(|process| process.bytes).sum();
            let mut add = |name: String, text: String| {
                files.insert(format!("{KFD}/proc/{pid}/{name}"), text.into_bytes())
            };
            add(format!("vram_{id}"), format!("{bytes}\n"));
            add(format!("sdma_{id}"), "0\n".into());
            add(format!("stats_{id}/cu_occupancy"), "0\n".into());
            add("pasid".into(), "0\n".into());
            if own().next().is_some() {
                add(format!("queues/{}/gpuid", gpu.spec.minor), id.to_string());
            }
        }
        for gone in self.written.keys().filter(|name| !files.contains_key(*name)) {
            fs::remove_file(self.root.join(gone)).unwrap();
        }
        for pid in self.pids.difference(&pids) {
            fs::remove_dir_all(self.root.join(format!("{KFD}/proc/{pid}"))).unwrap();
        }
        // A process's files come first, so that no memory is in use without it.
        for (name, bytes) in
            files.iter().filter(|(name, bytes)| self.written.get(*name) != Some(bytes))
        {
            self.put(name, bytes);
        }
        (self.written, self.pids) = (files, pids);
    }

    /// `first` is the board's first partition.
    fn readings(&self, first: &Gpu, gpus: &[&Gpu], now: Time) -> Vec<(&'static str, Vec<u8>)> {
        let Slot { bus, partitions, table_revision, .. } = slot(&first.spec);
        let sum = |key: fn(Slot) -> u32, figure: &dyn Fn(&Gpu) -> u64| -> u64 {
            gpus.iter().filter(|gpu| key(slot(&gpu.spec)) == bus).map(|gpu| figure(gpu)).sum()
        };
        let mean = |key, figure: &dyn Fn(&Gpu) -> u64| sum(key, figure) / u64::from(partitions);
        let millijoules = mean(|slot| slot.sensor_bus, &|gpu| gpu.millijoules(now) + 5_000_000);
        let own = gpus.iter().filter(|gpu| slot(&gpu.spec).bus == bus);
        let dies = (identity(first.spec.card).2 / partitions) as usize;
        let mut figures = Figures {
            busy_pct: mean(|slot| slot.bus, &|gpu| gpu.utilization(now)),
            memory_pct: mean(|slot| slot.bus, &|gpu| {
                gpu.lately(now, |profile| profile.look().memory_pct)
            }),
            watts: mean(|slot| slot.sensor_bus, &|gpu| gpu.milliwatts(now)) / 1000,
            energy: (millijoules << 16) / 1000,
            dies_pct: own.map(|gpu| vec![gpu.utilization(now); dies]).collect(),
        };
        let damage = self.damage.get(&bus);
        if damage == Some(&Damage::AllOnes) {
            figures = Figures {
                busy_pct: 0xffff,
                memory_pct: 0xffff,
                watts: 0xffff,
                energy: u64::MAX,
                dies_pct: Vec::new(),
            };
        }
        let mut table = figures.table(table_revision);
        match damage {
            Some(Damage::Later) => table[3] = 42,
            Some(Damage::Cut) => table.truncate(table.len() / 2),
            _ => {}
        }
        let line = |number: u64| format!("{number}\n").into_bytes();
        let [corrected, uncorrected] = self.errors.get(&bus).copied().unwrap_or_default();
        // The kernels that have the tagged table name these files otherwise.
        let [gfx, umc] = match table_revision {
            9 => ["ras/aca_gfx", "ras/aca_umc"],
            _ => ["ras/gfx_err_count", "ras/umc_err_count"],
        };
        let mut files = vec![
            (gfx, b"ue: 0\nce: 0\n".to_vec()),
            (
                umc,
                match damage {
                    Some(Damage::Silent) => b"Query currently inaccessible\n".to_vec(),
                    _ => format!("ue: {uncorrected}\nce: {corrected}\nde: 0\n").into_bytes(),
                },
            ),
        ];
        if first.spec.card != Card::Mi300a {
            let bytes =
                sum(|slot| slot.bus, &|gpu| gpu.live.values().map(|process| process.bytes).sum());
            files.push(("mem_info_vram_used", line(bytes + (11 << 20))));
        }
        if damage != Some(&Damage::Silent) {
            files.extend([
                ("gpu_metrics", table),
                ("gpu_busy_percent", line(figures.busy_pct)),
                ("mem_busy_percent", line(figures.memory_pct)),
            ]);
            let power = if table_revision == 3 {
                "hwmon/hwmon1/power1_average"
            } else {
                "hwmon/hwmon1/power1_input"
            };
            files.extend((figures.watts > 0).then(|| (power, line(figures.watts * 1_000_000))));
        }
        files
    }

    fn write(&self, name: &str, text: &str) {
        self.put(name, format!("{text}\n").as_bytes());
    }

    /// A reader must never see half a file.
    fn put(&self, name: &str, bytes: &[u8]) {
        let (path, draft) = (self.root.join(name), self.root.join(name).with_file_name(".new"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, bytes).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// The kernel's links are relative, and end in their target's name.
    fn link(&self, name: &str, target: &str) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(format!("{}{target}", "../".repeat(name.matches('/').count())), path).unwrap();
    }
}
