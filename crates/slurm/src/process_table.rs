//! Processes as /proc shows them.

use std::iter::successors;
use std::path::PathBuf;

use gpuacct_os::read;
use procfs::process::{Stat, Status};

use crate::HookEnv;
use crate::job_name::JobName;

const MAX_ANCESTORS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    /// The kernel's short name, which any process can set for itself.
    pub name: String,
    pub ended: bool,
    pub parent: u32,
    pub threads: u64,
    /// When it started, in clock ticks since boot. Together with the PID, that names one process
    /// for good.
    pub started: u64,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        let stat: Stat = read::parsed(&file_of(pid, "stat"))?;
        Some(Self {
            pid,
            name: stat.comm,
            ended: matches!(stat.state, 'Z' | 'X'),
            parent: stat.ppid.try_into().ok()?,
            threads: stat.num_threads.try_into().ok()?,
            started: stat.starttime,
        })
    }

    /// Debian's `slurmd` is a link to `slurmd-wlm`, and takes that name when it is reconfigured.
    pub fn is_named(&self, program: &str) -> bool {
        matches!(self.name.strip_prefix(program), Some("" | "-wlm"))
    }

    /// Any user can give a process a daemon's name, but not root's real uid.
    pub fn is_daemon(&self, name: &str) -> bool {
        self.is_named(name) && self.is_roots()
    }

    pub(crate) fn is_roots(&self) -> bool {
        self.status().is_some_and(|status| status.ruid == 0)
    }

    /// Whether it is in a PID namespace below the reader's, as a container's processes are.
    pub fn is_nested(&self) -> bool {
        self.status().and_then(|status| status.nspid).is_some_and(|pids| pids.len() > 1)
    }

    fn status(&self) -> Option<Status> {
        read::parsed(&file_of(self.pid, "status"))
    }

    /// Gives the folder above the one that holds its program.
    pub fn prefix(&self) -> Option<PathBuf> {
        let program = read::link(&file_of(self.pid, "exe"))?;
        Some(program.parent()?.parent()?.to_owned())
    }

    pub fn runs_step_of(&self, env: &HookEnv) -> bool {
        self.step_daemon_of().and_then(|job| job.is(env)) == Some(true)
    }

    /// Reads a slurmstepd's job from its title, such as `slurmstepd: [12.batch]`.
    pub(crate) fn step_daemon_of(&self) -> Option<JobName> {
        if !self.is_daemon("slurmstepd") {
            return None;
        }
        let title = read::text(&file_of(self.pid, "cmdline"))?;
        JobName::parse(title.split_once('[')?.1.split_once('.')?.0)
    }
}

/// Gives the process itself, then its parent, and so on.
pub fn ancestors(pid: u32) -> impl Iterator<Item = Process> {
    successors(Process::read(pid), |child| Process::read(child.parent)).take(MAX_ANCESTORS)
}

pub fn all() -> impl Iterator<Item = Process> {
    let entries = read::entries("/proc".as_ref());
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
}

/// The path of one of a process's files.
pub fn file_of(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}
