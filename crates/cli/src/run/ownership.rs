//! Tells the command's processes from everybody else's.

use std::collections::BTreeMap;
use std::process::Command;

use gpuacct_gpu::vendors::has_gpu_open;
use gpuacct_os::{processes, read};
use serde::{Deserialize, Serialize};

const VARIABLE: &str = "GPUACCT_RUN";

/// The command's processes descend from ours, or else have this in their environment, as a daemon
/// or a task of srun does.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    parent: u32,
    value: u64,
}

impl Mark {
    pub fn new() -> Self {
        Self { parent: std::process::id(), value: gpuacct_os::random() }
    }

    pub fn put_on(&self, command: &mut Command) {
        command.env(VARIABLE, self.value.to_string());
    }

    fn is_on(&self, pid: u32) -> bool {
        let setting = format!("{VARIABLE}={}", self.value);
        let environment = || read::items(&processes::file_of(pid, "environ"), 0).into_iter();
        pid != std::process::id()
            && (processes::ancestors(pid).skip(1).any(|process| process.pid == self.parent)
                || environment().flatten().any(|item| item == setting))
    }
}

pub struct Ownership {
    mark: Mark,
    /// In a container, the driver's PIDs may be the host's until one is seen to be from here.
    may_be_foreign: bool,
    /// The command's process that each of the host's PIDs was taken for.
    taken_for: BTreeMap<u32, u32>,
}

impl Ownership {
    pub fn new(mark: Mark) -> Self {
        Self { mark, may_be_foreign: processes::are_in_container(), taken_for: BTreeMap::new() }
    }

    /// Says whether the process that the driver names so is the command's. It is unknown for one
    /// that is gone.
    pub fn owns(&mut self, pid: u32) -> Option<bool> {
        if self.may_be_foreign {
            match has_gpu_open(pid, &[]) {
                Some(true) => self.may_be_foreign = false,
                None if processes::exists(pid) => {}
                _ => return Some(self.pair_up(pid)),
            }
        }
        let is_own = self.mark.is_on(pid);
        // A process that is ending has lost its environment, and tells nothing.
        let is_gone = !processes::exists(pid)
            || processes::Process::read(pid).is_some_and(|process| process.ended);
        (is_own || !is_gone).then_some(is_own)
    }

    /// A host's PID is the command's only if one of its processes has a GPU open and no PID yet.
    fn pair_up(&mut self, pid: u32) -> bool {
        self.taken_for.retain(|_, own| processes::exists(*own));
        if !self.taken_for.contains_key(&pid) {
            let free =
                self.holders().find(|own| !self.taken_for.values().any(|taken| taken == own));
            self.taken_for.extend(free.map(|own| (pid, own)));
        }
        self.taken_for.contains_key(&pid)
    }

    /// Gives the PID here of the command's process that the driver names so.
    pub fn here(&self, pid: u32) -> u32 {
        self.taken_for.get(&pid).copied().unwrap_or(pid)
    }

    /// Lists the command's processes that have a GPU open.
    pub fn holders(&self) -> impl Iterator<Item = u32> {
        let all = processes::all().map(|process| process.pid);
        all.filter(|&pid| self.mark.is_on(pid) && has_gpu_open(pid, &[]) != Some(false))
    }
}
