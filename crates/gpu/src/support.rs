//! What each vendor's folder provides.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpuacct_record::Vendor;

use crate::logged::{Event, Subject};
use crate::numbering::Numbering;
use crate::{Device, Driver, Error, Selection};

pub trait Support {
    fn vendor(&self) -> Vendor;
    /// Whether its kernel module is loaded, with GPUs that gpuacct knows. This must be quick to deny.
    fn has_driver(&self) -> bool;
    /// Whether there are signs of its GPUs, though the module may not be loaded yet.
    fn may_have_gpus(&self) -> bool {
        self.has_driver()
    }
    fn open(&self) -> Result<Box<dyn Library>, Error>;
    /// Whether the device files that gres.conf gives one GPU are this vendor's.
    fn owns(&self, files: &[PathBuf]) -> bool;
    /// Gives that GPU's [`Device::minor`].
    fn minor(&self, files: &[PathBuf]) -> Option<u32>;
    /// The values of gres.conf's `AutoDetect` that find only its GPUs.
    fn detectors(&self) -> &'static [&'static str];
    /// Says how that `AutoDetect` orders its GPUs. Slurm may use only some minors, or only so many.
    fn detected(&self, detector: &str, minors: Vec<u32>, count: Option<u64>) -> Numbering;
    /// Gives the GPUs that this process's environment lets a program use. Where that can't be told,
    /// all are selected, with that as the shortfall.
    fn visible(&self, inventory: &[Result<Device, Error>]) -> Selection;
    /// Whether an open file is one of the GPUs with those minor numbers, or any if none is given.
    fn is_gpu_file(&self, file: &Path, minors: &[u32]) -> bool;
    /// Reads a message of the kernel's own.
    fn event(&self, text: &str, now: i64, subject: &mut Subject) -> Option<Event>;
    fn cures(&self) -> Cures;
}

/// What to tell somebody whose GPUs can't be measured.
pub struct Cures {
    pub no_driver: &'static str,
    pub no_mapping: &'static str,
    pub unclear_variable: &'static str,
}

/// A vendor's driver, opened.
pub trait Library {
    /// With `only`, the driver need see just the GPUs of those indices.
    fn driver_of(&self, only: Option<BTreeSet<u32>>) -> Box<dyn Driver + '_>;
    fn driver(&self) -> Box<dyn Driver + '_> {
        self.driver_of(None)
    }
    /// Lets go of the GPUs other than `needed`, as far as it holds any.
    fn let_go_of_others(self: Box<Self>, needed: &BTreeSet<u32>)
    -> Result<Box<dyn Library>, Error>;
    fn close(self: Box<Self>) {}
    fn driver_version(&self) -> Option<String>;
    /// Whether the driver has modes for persistence and accounting.
    fn has_modes(&self) -> bool {
        false
    }
    fn persistence_is_on(&self, _index: u32) -> Option<bool> {
        None
    }
}
