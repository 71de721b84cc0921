//! Processes as /proc shows them, and the job that each belongs to.

use std::fs;
use std::iter::successors;
use std::path::PathBuf;

use gpuacct_record::JobId;

use crate::{HookEnv, cgroup};

const MAX_ANCESTORS: usize = 64;
const MAX_PROGRAM_CHARS: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    /// The kernel's short name, which any process can set for itself.
    pub name: String,
    pub ended: bool,
    pub parent: u32,
    pub threads: u64,
    /// In clock ticks since boot. With the PID, it names one process for good.
    pub started: u64,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        let stat = read_lossy(pid, "stat")?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        Some(Self {
            pid,
            name: name.to_owned(),
            ended: matches!(*fields.first()?, "Z" | "X"),
            parent: fields.get(1)?.parse().ok()?,
            threads: fields.get(17)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }

    /// Debian's `slurmd` is a link to `slurmd-wlm`, and takes that name when it is reconfigured.
    pub fn is_named(&self, program: &str) -> bool {
        matches!(self.name.strip_prefix(program), Some("" | "-wlm"))
    }

    /// Any user can give a process a daemon's name, but not root's real uid.
    pub fn is_daemon(&self, name: &str) -> bool {
        let is_roots = |status: String| status.lines().any(|line| line.starts_with("Uid:\t0\t"));
        self.is_named(name) && read_lossy(self.pid, "status").is_some_and(is_roots)
    }

    /// Whether it is in a PID namespace below the reader's, as a container's processes are.
    pub fn is_nested(&self) -> bool {
        let status = read_lossy(self.pid, "status").unwrap_or_default();
        status.lines().any(|line| line.starts_with("NSpid:") && line.split_whitespace().count() > 2)
    }

    /// The folder above that of its program.
    pub fn prefix(&self) -> Option<PathBuf> {
        let program = fs::read_link(format!("/proc/{}/exe", self.pid)).ok()?;
        Some(program.parent()?.parent()?.to_owned())
    }

    pub fn runs_step_of(&self, env: &HookEnv) -> bool {
        self.step_daemon_of().and_then(|job| job.is(env)) == Some(true)
    }

    /// The job of a slurmstepd, from a title such as `slurmstepd: [12.batch]`.
    fn step_daemon_of(&self) -> Option<JobName> {
        if !self.is_daemon("slurmstepd") {
            return None;
        }
        let title = read_lossy(self.pid, "cmdline")?;
        JobName::parse(title.split_once('[')?.1.split_once('.')?.0)
    }
}

/// A job as cgroups and process titles name it.
#[derive(Clone, Debug, PartialEq)]
pub enum JobName {
    Id(JobId),
    Sluid(String),
}

impl JobName {
    pub fn parse(text: &str) -> Option<Self> {
        let is_sluid = |rest: &str| {
            let base32 = |b: u8| b.is_ascii_digit() || b.is_ascii_uppercase();
            rest.len() == 13 && rest.bytes().all(base32)
        };
        match text.strip_prefix('s') {
            Some(rest) => is_sluid(rest).then(|| Self::Sluid(text.to_owned())),
            None => text.parse().ok().map(|id| Self::Id(JobId(id))),
        }
    }

    /// Unknown for a SLUID when the hook wasn't told its own.
    pub fn is(&self, env: &HookEnv) -> Option<bool> {
        match self {
            Self::Id(id) => Some(*id == env.job),
            Self::Sluid(sluid) => env.sluid.as_ref().map(|own| own == sluid),
        }
    }
}

/// The process itself, then its parent, and so on.
pub fn ancestors(pid: u32) -> impl Iterator<Item = Process> {
    successors(Process::read(pid), |child| Process::read(child.parent)).take(MAX_ANCESTORS)
}

/// Whether a live process is this job's or another's. Unknown when it is gone or in no job.
pub fn belongs_to(pid: u32, env: &HookEnv) -> Option<bool> {
    let by_cgroup = cgroup::of_process(pid).and_then(|cgroup| cgroup.job.is(env));
    by_cgroup.or_else(|| ancestors(pid).find_map(|it| it.step_daemon_of())?.is(env))
}

pub fn all() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
}

/// The file name of a process's program, in plain ASCII. Its title could hold its arguments.
pub fn program(pid: u32) -> Option<String> {
    let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    let name = path.file_name()?.to_string_lossy();
    let name = name.trim_end_matches(" (deleted)").chars();
    let plain = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
    let name = name.map(|c| if plain(c) { c } else { '?' });
    Some(name.take(MAX_PROGRAM_CHARS).collect())
}

/// The state of each of a process's threads, as the kernel's letter.
pub fn thread_states(pid: u32) -> impl Iterator<Item = char> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| {
        let stat = fs::read(thread.path().join("stat")).ok()?;
        stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).map(|&letter| letter.into())
    })
}

/// Bytes read and written, by the process and by the children that it has waited for.
pub fn io_bytes(pid: u32) -> Option<[u64; 2]> {
    let text = read_lossy(pid, "io")?;
    Some([field(&text, "rchar:")?, field(&text, "wchar:")?])
}

/// The number after `key` in a file of `key number` lines.
pub(crate) fn field(text: &str, key: &str) -> Option<u64> {
    let value = |line: &str| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok();
    text.lines().find_map(value)
}

pub(crate) fn read_lossy(pid: u32, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
