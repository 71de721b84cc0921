//! All that is particular to AMD's GPUs. They are read through sysfs alone, since opening
//! `/dev/kfd` would make the reader a process on every GPU.

mod files;
mod kernel_log;
mod models;
mod processes;
mod readings;
mod table;
mod topology;
mod visible;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpuacct_record::Vendor;

use self::readings::Reader;
use self::topology::Topology;
use self::visible::Visibility;
use crate::logged::{Event, Subject};
use crate::numbering::Numbering;
use crate::support::{Cures, Library, Support};
use crate::{Device, Driver, Error, Selection};

const SYS: &str = "/sys";

pub struct Amd;

/// Opens the driver whose sysfs is mounted at `sys`. That holds nothing open.
pub fn open(sys: &Path) -> Result<Box<dyn Library>, Error> {
    Ok(Box::new(Topology::read(sys)?))
}

impl Support for Amd {
    fn vendor(&self) -> Vendor {
        Vendor::Amd
    }

    /// The graphics in many of AMD's CPUs have the same driver, and make no GPU node.
    fn has_driver(&self) -> bool {
        topology::has_known_gpu(SYS.as_ref())
    }

    fn open(&self) -> Result<Box<dyn Library>, Error> {
        open(SYS.as_ref())
    }

    fn owns(&self, files: &[PathBuf]) -> bool {
        self.minor(files).is_some() && Path::new(SYS).join(topology::NODES).exists()
    }

    fn minor(&self, files: &[PathBuf]) -> Option<u32> {
        files.iter().find_map(|file| topology::render_minor(SYS.as_ref(), file))
    }

    fn detectors(&self) -> &'static [&'static str] {
        &["rsmi"]
    }

    /// Slurm sorts the GPUs that its detector did not find by their files.
    fn detected(&self, detector: &str, minors: Vec<u32>, count: Option<u64>) -> Numbering {
        match detector {
            "rsmi" | "full" => Numbering::Driver { minors, count },
            _ if minors.is_empty() => Numbering::Unknown,
            _ => Numbering::Minors { minors },
        }
    }

    fn visible(&self, inventory: &[Result<Device, Error>]) -> Selection {
        Visibility::of_this_process().select(inventory)
    }

    /// A desktop's programs have render nodes open too, but only ROCm's have `/dev/kfd`.
    fn is_gpu_file(&self, file: &Path, minors: &[u32]) -> bool {
        let minor =
            file.to_str().and_then(|file| file.strip_prefix("/dev/dri/renderD")?.parse().ok());
        minor.is_some_and(|minor| minors.contains(&minor))
            || (minors.is_empty() && file == Path::new("/dev/kfd"))
    }

    fn event(&self, text: &str, _: i64, _: &mut Subject) -> Option<Event> {
        kernel_log::event(text)
    }

    fn cures(&self) -> Cures {
        Cures {
            no_driver: "see that the amdgpu module is loaded, and that /sys/class/kfd can be read",
            no_mapping: "give each GPU its File=/dev/dri/renderDN in gres.conf, or use AutoDetect=rsmi",
            unclear_variable: "name them by their numbers",
        }
    }
}

impl Library for Topology {
    fn driver_of(&self, _: Option<BTreeSet<u32>>) -> Box<dyn Driver + '_> {
        Box::new(Reader::new(self))
    }

    fn let_go_of_others(self: Box<Self>, _: &BTreeSet<u32>) -> Result<Box<dyn Library>, Error> {
        Ok(self)
    }

    fn driver_version(&self) -> Option<String> {
        Some(Topology::driver_version(self))
    }
}
