//! Processes as /proc shows them.

use std::iter::successors;
use std::path::PathBuf;

use procfs::process::{Stat, Status};

use crate::read;

const MAX_PROGRAM_CHARS: usize = 24;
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

    pub fn is_roots(&self) -> bool {
        self.uid() == Some(0)
    }

    /// Gives its real uid.
    pub fn uid(&self) -> Option<u32> {
        self.status().map(|status| status.ruid)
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
}

/// Gives the process itself, then its parent, and so on.
pub fn ancestors(pid: u32) -> impl Iterator<Item = Process> {
    successors(Process::read(pid), |child| Process::read(child.parent)).take(MAX_ANCESTORS)
}

pub fn all() -> impl Iterator<Item = Process> {
    let entries = read::entries("/proc".as_ref());
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
}

/// This also knows of other users' processes where /proc hides them.
pub fn exists(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

/// Whether this process is in a PID namespace other than the host's.
pub fn are_in_container() -> bool {
    // The kernel gives the host's namespace a fixed number, PROC_PID_INIT_INO.
    read::link("/proc/self/ns/pid".as_ref()).is_some_and(|name| name != *"pid:[4026531836]")
}

/// The path of one of a process's files.
pub fn file_of(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

/// Gives the file name of a process's program, in plain ASCII. Its title is not used, since that
/// could hold its arguments.
pub fn program(pid: u32) -> Option<String> {
    let path = read::link(&file_of(pid, "exe"))?;
    let name = path.file_name()?.to_string_lossy();
    let name = name.trim_end_matches(" (deleted)").chars();
    let plain = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
    let name = name.map(|c| if plain(c) { c } else { '?' });
    Some(name.take(MAX_PROGRAM_CHARS).collect())
}

/// Gives the state of each of a process's threads, as the kernel's letter.
pub fn thread_states(pid: u32) -> impl Iterator<Item = char> {
    let threads = read::entries(&file_of(pid, "task"));
    threads.filter_map(|thread| Some(read::parsed::<Stat>(&thread.path().join("stat"))?.state))
}
