//! The processes on each GPU. A process has a folder while it lives, with a file for every GPU that
//! it may use. It is on a GPU only while it has memory or a queue there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::files;
use crate::Running;
use crate::driver::positive_bytes;

/// Every process is looked for on a GPU at one reading in so many, whatever the signs say.
const SEARCH_EVERY: u32 = 16;

pub struct Processes {
    folder: PathBuf,
    /// This is unknown if the driver's list can't be read.
    pids: Option<Vec<u32>>,
    /// The GPUs on which a process has queues, as far as they were read since the list was.
    queues: BTreeMap<u32, BTreeSet<u64>>,
    gpus: BTreeMap<u64, OnGpu>,
}

#[derive(Default)]
struct OnGpu {
    found: BTreeSet<u32>,
    /// All the node's processes and the memory in use, when it was last searched.
    signs: Option<(Vec<u32>, Option<u64>)>,
    readings: u32,
}

impl Processes {
    pub fn new(sys: &Path) -> Self {
        let (pids, queues, gpus) = Default::default();
        Self { folder: sys.join("class/kfd/kfd/proc"), pids, queues, gpus }
    }

    pub fn list_anew(&mut self) {
        self.pids = files::numbered(&self.folder, "").ok();
        self.queues.clear();
    }

    /// Eight processes on eight GPUs have 64 files and more queues. So all are read only when
    /// something has changed, or when the GPU may be busy for nobody.
    pub fn on(&mut self, id: u64, used_bytes: Option<u64>, is_idle: bool) -> Option<Vec<Running>> {
        let pids = self.pids.clone()?;
        let mut gpu = self.gpus.remove(&id).unwrap_or_default();
        let signs = Some((pids.clone(), used_bytes));
        gpu.readings = (gpu.readings + 1) % SEARCH_EVERY;
        // A partition doesn't tell its memory in use, so nothing shows that a process has come.
        let may_hide = gpu.found.is_empty() && (!is_idle || used_bytes.is_none());
        let searches = signs != gpu.signs || may_hide || gpu.readings == 0;
        let mut running = Vec::new();
        for pid in pids.into_iter().filter(|pid| searches || gpu.found.contains(pid)) {
            let Some(bytes) = files::number(&self.folder.join(format!("{pid}/vram_{id}"))) else {
                continue;
            };
            // A program that works in the host's memory alone shows only by its queues.
            let needs_queues = (!is_idle && gpu.found.is_empty()) || gpu.found.contains(&pid);
            if bytes > 0 || (needs_queues && self.queues_of(pid).contains(&id)) {
                running.push(Running { pid, bytes: positive_bytes(bytes), mps_client: false });
            }
        }
        gpu.found = running.iter().map(|process| process.pid).collect();
        self.gpus.insert(id, OnGpu { signs, ..gpu });
        Some(running)
    }

    pub fn with_queues_beyond(&mut self, ids: &BTreeSet<u64>) -> Vec<u32> {
        let mut pids = self.pids.clone().unwrap_or_default();
        pids.retain(|&pid| !self.queues_of(pid).is_subset(ids));
        pids
    }

    fn queues_of(&mut self, pid: u32) -> &BTreeSet<u64> {
        self.queues.entry(pid).or_insert_with(|| {
            let folder = self.folder.join(format!("{pid}/queues"));
            let queues = files::names(&folder).unwrap_or_default().into_iter();
            queues.filter_map(|queue| files::number(&folder.join(queue).join("gpuid"))).collect()
        })
    }
}
