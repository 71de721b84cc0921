//! All that is particular to NVIDIA's GPUs on a node.

pub mod cuda;
pub mod imex;
pub(crate) mod kernel_log;
pub(crate) mod models;
mod nvml;
mod visible;

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use gpuacct_record::Vendor;

use self::visible::Visibility;
use crate::logged::{Event, Subject};
use crate::numbering::Numbering;
use crate::support::{Cures, Library, Support};
use crate::{Device, Error, Selection};

const MAJOR: u32 = 195;

pub struct Nvidia;

impl Support for Nvidia {
    fn vendor(&self) -> Vendor {
        Vendor::Nvidia
    }

    fn has_driver(&self) -> bool {
        Path::new("/proc/driver/nvidia").exists()
    }

    fn may_have_gpus(&self) -> bool {
        self.has_driver() || Path::new("/dev/nvidia0").exists()
    }

    fn open(&self) -> Result<Box<dyn Library>, Error> {
        nvml::open()
    }

    fn owns(&self, files: &[PathBuf]) -> bool {
        files.iter().any(|file| minor(file).is_some())
    }

    /// A MIG instance has its GPU's file too, but is not that GPU.
    fn minor(&self, files: &[PathBuf]) -> Option<u32> {
        let is_mig = files.iter().any(|file| file.to_string_lossy().contains("nvidia-cap"));
        files.iter().find_map(|file| minor(file)).filter(|_| !is_mig)
    }

    fn detectors(&self) -> &'static [&'static str] {
        &["nvml", "nvidia"]
    }

    fn detected(&self, detector: &str, minors: Vec<u32>, count: Option<u64>) -> Numbering {
        match detector {
            "nvml" => Numbering::Driver { minors, count },
            "nvidia" => Numbering::Minors { minors },
            _ => Numbering::Unknown,
        }
    }

    fn visible(&self, inventory: &[Result<Device, Error>]) -> Selection {
        Visibility::of_this_process().select(inventory)
    }

    fn is_gpu_file(&self, file: &Path, minors: &[u32]) -> bool {
        let name = file.strip_prefix("/dev").ok().and_then(Path::to_str).unwrap_or_default();
        let minor = name.strip_prefix("nvidia").and_then(|minor| minor.parse().ok());
        // Under Windows' Linux, all GPUs are behind one file.
        name == "dxg" || minor.is_some_and(|minor| minors.is_empty() || minors.contains(&minor))
    }

    fn event(&self, text: &str, now: i64, subject: &mut Subject) -> Option<Event> {
        kernel_log::event(text, now, subject)
    }

    fn cures(&self) -> Cures {
        Cures {
            no_driver: "see that `nvidia-smi` works, and that ldconfig finds libnvidia-ml.so.1",
            no_mapping: "give each GPU its File=/dev/nvidiaN in gres.conf, or use AutoDetect=nvml, as MIG needs",
            unclear_variable: "name them by the UUIDs that `nvidia-smi -L` lists",
        }
    }
}

fn minor(file: &Path) -> Option<u32> {
    let device = file.metadata().ok().filter(|metadata| metadata.file_type().is_char_device());
    match device.map(|device| device.rdev()) {
        Some(number) if libc::major(number) == MAJOR => Some(libc::minor(number)),
        _ => file.file_name()?.to_str()?.strip_prefix("nvidia")?.parse().ok(),
    }
}
