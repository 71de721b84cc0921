//! Which GPUs the node has. The compute driver lists each die and partition as a node of its
//! topology, and the sensors are on the PCI device behind it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use gpuacct_record::Vendor;

use super::table::Table;
use super::{files, models};
use crate::{Device, Error, Sensor};

pub const NODES: &str = "class/kfd/kfd/topology/nodes";
const DRM: &str = "class/drm";
/// A partition has its number where a PCI address has the function.
const FUNCTION_BITS: u64 = 0b111;

pub struct Topology {
    pub sys: PathBuf,
    /// In the order of the PCI bus, as AMD's tools and Slurm's AutoDetect list them.
    pub gpus: Vec<Gpu>,
}

pub struct Gpu {
    pub device: Device,
    /// The number by which processes' files name it.
    pub id: Option<u64>,
    pub address: String,
    /// The folder of its PCI device. A model that is not measured has none.
    pub board: Option<PathBuf>,
    /// Which partition it is, and how many dies each has.
    pub partition: Option<(usize, usize)>,
    /// The PCI devices of which one has its power sensor. There are none if that can't be told.
    pub sensor_boards: Vec<PathBuf>,
}

/// What the topology says of one GPU.
struct Node {
    folder: PathBuf,
    device_id: u64,
    minor: u32,
    domain: u64,
    location: u64,
    unique_id: Option<u64>,
    dies: usize,
}

impl Node {
    /// A node of CPUs gives `None`.
    fn read(folder: PathBuf) -> io::Result<Option<Self>> {
        let text = String::from_utf8_lossy(&files::bytes(&folder.join("properties"))?).into_owned();
        let value = |key| files::keyed(&text, key);
        let node = || {
            value("simd_count").filter(|&count| count > 0)?;
            Some(Self {
                folder,
                device_id: value("device_id")?,
                minor: value("drm_render_minor")?.try_into().ok()?,
                domain: value("domain").unwrap_or(0),
                location: value("location_id")?,
                unique_id: value("unique_id").filter(|&id| id != 0),
                dies: value("num_xcc").unwrap_or(1) as usize,
            })
        };
        Ok(node())
    }

    fn address(&self, location: u64) -> String {
        let (bus, device) = (location >> 8 & 0xff, location >> 3 & 0x1f);
        format!("{:04x}:{bus:02x}:{device:02x}.{}", self.domain, location & FUNCTION_BITS)
    }

    fn memory_bytes(&self) -> Option<u64> {
        let bank = files::text(&self.folder.join("mem_banks/0/properties"))?;
        files::keyed(&bank, "size_in_bytes")
    }
}

/// A GPU that the reader's device cgroup denies gives an error.
fn nodes(sys: &Path) -> io::Result<impl Iterator<Item = io::Result<Node>>> {
    let folder = sys.join(NODES);
    let numbers = files::numbered(&folder, "")?.into_iter();
    Ok(numbers.filter_map(move |number| Node::read(folder.join(number.to_string())).transpose()))
}

pub fn has_known_gpu(sys: &Path) -> bool {
    nodes(sys).into_iter().flatten().flatten().any(|node| models::is_known(node.device_id))
}

/// Reads the minor number of a render node's file, or of the render node beside a card's.
pub fn render_minor(sys: &Path, file: &Path) -> Option<u32> {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let name = file.file_name()?.to_str()?;
    if name.starts_with("card") {
        return files::numbered(&sys.join(DRM).join(name).join("device/drm"), "renderD")
            .ok()?
            .pop();
    }
    name.strip_prefix("renderD")?.parse().ok()
}

/// The PCI devices that have a render node, by their addresses. No cgroup hides these.
struct Boards(BTreeMap<String, (u32, PathBuf)>);

impl Boards {
    fn read(sys: &Path) -> Self {
        let board = |minor: u32| {
            let folder = sys.join(DRM).join(format!("renderD{minor}/device"));
            let name = folder.read_link().ok()?.file_name()?.to_str()?.to_owned();
            // The later partitions are platform devices, named `amdgpu_xcp_N`.
            name.contains(':').then_some((name, (minor, folder)))
        };
        let minors = files::numbered(&sys.join(DRM), "renderD").unwrap_or_default();
        Self(minors.into_iter().filter_map(board).collect())
    }

    /// Gives the address of the node's PCI device, and which of its partitions the node is.
    fn place(&self, node: &Node) -> (String, usize) {
        match self.0.iter().find(|(_, (minor, _))| *minor == node.minor) {
            Some((address, _)) => (address.clone(), 0),
            None => (
                node.address(node.location & !FUNCTION_BITS),
                (node.location & FUNCTION_BITS) as usize,
            ),
        }
    }

    /// The driver doesn't say which dies are one module. They are neighbours on the PCI bus.
    fn modules(&self) -> Vec<[&String; 2]> {
        let is_die = |folder: &Path| {
            let id = files::text(&folder.join("device"))?;
            u64::from_str_radix(id.trim_start_matches("0x"), 16).ok().map(models::has_two_dies)
        };
        let dies = self.0.iter().filter(|(_, (_, folder))| is_die(folder) == Some(true));
        match dies.map(|(address, _)| address).collect::<Vec<_>>().as_chunks() {
            (pairs, []) => pairs.to_vec(),
            _ => Vec::new(),
        }
    }

    fn folder(&self, address: &str) -> Option<PathBuf> {
        Some(self.0.get(address)?.1.clone())
    }
}

impl Topology {
    pub fn read(sys: &Path) -> Result<Self, Error> {
        let all = nodes(sys).map_err(|error| {
            Error::NoDriver(format!("no AMD driver: {}: {error}", sys.join(NODES).display()))
        })?;
        let all: Vec<_> = all.collect();
        let (boards, sees_all) = (Boards::read(sys), all.iter().all(Result::is_ok));
        // Programs number the GPUs that they may use in the topology's order.
        let placed = |(program_number, node)| {
            let (address, partition) = boards.place(node);
            Placed { node, address, partition, program_number }
        };
        let mut nodes: Vec<_> = (0..).zip(all.iter().flatten()).map(placed).collect();
        nodes.sort_by_cached_key(|placed| (placed.address.clone(), placed.partition));
        let has_dies = nodes.iter().any(|placed| models::has_two_dies(placed.node.device_id));
        let modules = if has_dies { boards.modules() } else { Vec::new() };

        let survey = Survey { boards: &boards, nodes: &nodes, modules, sees_all };
        let gpus = (0..).zip(&nodes).map(|(index, placed)| survey.gpu(index, placed)).collect();
        Ok(Self { sys: sys.to_owned(), gpus })
    }

    /// Only a module that was built apart from the kernel has a version.
    pub fn driver_version(&self) -> String {
        let version = files::text(&self.sys.join("module/amdgpu/version"));
        version.map_or("amdgpu".to_owned(), |version| format!("amdgpu {version}"))
    }
}

struct Placed<'a> {
    node: &'a Node,
    address: String,
    partition: usize,
    program_number: u32,
}

/// All that is needed to tell how one GPU stands to the others.
struct Survey<'a> {
    boards: &'a Boards,
    nodes: &'a [Placed<'a>],
    modules: Vec<[&'a String; 2]>,
    sees_all: bool,
}

impl Survey<'_> {
    fn gpu(&self, index: u32, placed: &Placed) -> Gpu {
        let Placed { node, address, partition, program_number } = placed;
        let board = self.boards.folder(address).filter(|_| models::is_known(node.device_id));
        let of_board = |name| files::text(&board.as_ref()?.join(name));
        let in_sight = self.nodes.iter().filter(|other| other.address == *address).count() as u64;
        let mode = of_board("current_compute_partition").filter(|mode| mode != "SPX");
        let is_partition = in_sight > 1 || *partition > 0 || mode.is_some();
        let sensor = board.as_deref().and_then(|board| {
            self.sensor(placed, board, Some(in_sight).filter(|_| self.sees_all || !is_partition))
        });
        let includes_cpu = models::is_apu(node.device_id);

        // ROCm spells a UUID so. Some kernels give all of a GPU's partitions the same id.
        let named =
            |id: Option<u64>| id.map_or(format!("GPU-{address}"), |id| format!("GPU-{id:016x}"));
        let is_twin =
            |other: &Placed| other.address != *address && other.node.unique_id == node.unique_id;
        let uuid = named(node.unique_id.filter(|_| !self.nodes.iter().any(is_twin)));
        let whole_id = || u64::from_str_radix(&of_board("unique_id")?, 16).ok();
        let model =
            [Some(models::name(node.device_id)), mode, is_partition.then(|| "partition".into())];
        let device = Device {
            index,
            uuid: if is_partition { format!("{uuid}-{partition}") } else { uuid },
            minor: Some(node.minor),
            model: Some(model.into_iter().flatten().collect::<Vec<_>>().join(" ")),
            total_bytes: node.memory_bytes().filter(|&bytes| bytes > 0),
            vendor: Vendor::Amd,
            part_of: is_partition.then(|| named(whole_id())),
            sensor: (sensor.as_ref().filter(|(_, gpus)| *gpus > 1 || includes_cpu))
                .map(|(at, gpus)| Sensor { id: at[0].clone(), gpus: *gpus, includes_cpu }),
            program_number: Some(*program_number),
            ..Device::default()
        };
        let sensor_addresses = sensor.iter().flat_map(|(addresses, _)| addresses);
        Gpu {
            device,
            id: files::number(&node.folder.join("gpu_id")),
            address: address.clone(),
            partition: is_partition.then_some((*partition, node.dies)),
            sensor_boards: sensor_addresses.filter_map(|at| self.boards.folder(at)).collect(),
            board,
        }
    }

    /// Gives the addresses at one of which the GPU's power sensor sits, and the number of its GPUs.
    /// `on_board` is unknown where some of the board's may be hidden.
    fn sensor<'a>(
        &'a self,
        placed: &'a Placed,
        board: &Path,
        on_board: Option<u64>,
    ) -> Option<(Vec<&'a String>, u64)> {
        let Placed { node, address, .. } = placed;
        if models::has_two_dies(node.device_id) {
            return Some((self.modules.iter().find(|dies| dies.contains(&address))?.to_vec(), 2));
        }
        Some((vec![address], on_board.or_else(|| partitions_of(board, node))?))
    }
}

/// Counts a GPU's partitions where the topology hides some.
fn partitions_of(board: &Path, node: &Node) -> Option<u64> {
    let dies = Table::parse(&files::bytes(&board.join("gpu_metrics")).ok()?)?.dies();
    Some(dies.checked_div(node.dies)? as u64).filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use gpusim::amd::{Sysfs, mi210};

    use super::*;

    #[test]
    fn gres_conf_may_name_a_gpu_by_its_render_node_or_its_card() {
        let sys = tempfile::tempdir().unwrap();
        Sysfs::create(sys.path(), &mi210(1, 2));
        let minor = |name| render_minor(sys.path(), &sys.path().join("dri").join(name));
        let found = ["renderD129", "card1", "card7", "nvidia0"].map(minor);
        assert_eq!(found, [Some(129), Some(129), None, None]);
    }
}
