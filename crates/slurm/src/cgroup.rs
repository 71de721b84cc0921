//! A job's cgroup, on v1 and v2.

use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gpuacct_os::processes::{self, file_of};
use gpuacct_os::{log, read};

use crate::job_name::JobName;

pub const ROOT: &str = "/sys/fs/cgroup";
/// v1 shows "no limit" as a number just under 2^63.
const NO_LIMIT: u64 = 1 << 62;
const MAX_FOLDERS: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct JobCgroup {
    pub job: JobName,
    /// The path from the hierarchy's root. On v1 it is the same under each controller.
    path: PathBuf,
    unified: bool,
}

/// The counters start again when Slurm makes the cgroup anew, as it does between lone steps.
#[derive(Debug, Default, PartialEq)]
pub struct CgroupCounters {
    /// The inode tells one life of the cgroup from the next.
    pub inode: u64,
    pub cpu_ms: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    /// The inode and the count of each folder that has any kills. v1 counts a kill only where the
    /// victim was.
    pub oom_kills: Vec<(u64, u64)>,
    pub pids: BTreeSet<u32>,
}

pub fn of_process(pid: u32) -> Option<JobCgroup> {
    JobCgroup::parse(&read::text(&file_of(pid, "cgroup"))?)
}

/// Under `PrologFlags=RunInJob` a hook starts in the job's cgroup, where it would be charged to
/// the job, frozen with it and killed at its end. This moves the process to slurmd's.
pub fn leave_job() {
    let own = std::process::id();
    let slurmd =
        of_process(own).and_then(|_| processes::all().find(|process| process.is_daemon("slurmd")));
    let cgroups = slurmd.and_then(|slurmd| read::text(&file_of(slurmd.pid, "cgroup")));
    for (controllers, path) in cgroups.unwrap_or_default().lines().filter_map(split_line) {
        // v1 mounts `cpu,cpuacct` under each name too.
        let controller = controllers.split(',').next().unwrap_or_default();
        let file = format!("{ROOT}/{controller}{path}/cgroup.procs");
        let opened = fs::File::options().write(true).open(&file);
        // A hierarchy that isn't mounted here can't be one that Slurm uses.
        if let Err(error) = opened.and_then(|mut file| file.write_all(own.to_string().as_bytes()))
            && error.kind() != ErrorKind::NotFound
        {
            log::once("cgroup.procs", format_args!("can't leave the job through {file}: {error}"));
        }
    }
}

fn split_line(line: &str) -> Option<(&str, &str)> {
    line.split_once(':')?.1.split_once(':')
}

impl JobCgroup {
    /// Reads the text of `/proc/PID/cgroup`.
    pub fn parse(text: &str) -> Option<Self> {
        text.lines().find_map(|line| {
            let (controllers, path) = split_line(line)?;
            let names: Vec<_> = path.split('/').skip(1).collect();
            let is_parent =
                |name: &&str| name.starts_with("uid_") || name.ends_with("slurmstepd.scope");
            let above = &names[..=names.iter().position(is_parent)?];
            // Users name the folders under user.slice as they like.
            if above.iter().any(|name| matches!(*name, ".." | "user.slice")) {
                return None;
            }
            let name = names.get(above.len())?;
            Some(Self {
                job: JobName::parse(name.strip_prefix("job_").unwrap_or(name))?,
                path: above.iter().chain([name]).collect(),
                unified: controllers.is_empty(),
            })
        })
    }

    /// Whether it is of cgroup v2.
    pub fn is_unified(&self) -> bool {
        self.unified
    }

    /// The folder with that controller's files. On cgroup v2 all controllers share one.
    pub fn folder(&self, root: &Path, controller: &str) -> PathBuf {
        if self.unified { root.join(&self.path) } else { root.join(controller).join(&self.path) }
    }

    /// Gives the bytes of memory in use now, and those of them that are anonymous.
    pub fn memory_now(&self, root: &Path) -> [Option<u64>; 2] {
        let folder = self.folder(root, "memory");
        let (usage, anonymous) = if self.unified {
            ("memory.current", "anon")
        } else {
            ("memory.usage_in_bytes", "total_rss")
        };
        [number(&folder, usage), keyed(&folder, "memory.stat", anonymous)]
    }

    /// Gives `None` when the cgroup is gone.
    pub fn read(&self, root: &Path) -> Option<CgroupCounters> {
        if self.unified {
            read_v2(&root.join(&self.path))
        } else {
            read_v1(|controller| self.folder(root, controller))
        }
    }
}

fn read_v2(folder: &Path) -> Option<CgroupCounters> {
    let inode = inode(folder)?;
    let kills = keyed(folder, "memory.events", "oom_kill").filter(|&kills| kills > 0);
    Some(CgroupCounters {
        inode,
        cpu_ms: keyed(folder, "cpu.stat", "usage_usec").map(|us| us / 1000),
        // Linux before 5.19 keeps no peak. The caller takes the largest reading.
        peak_bytes: number(folder, "memory.peak").or_else(|| number(folder, "memory.current")),
        limit_bytes: number(folder, "memory.max"),
        oom_kills: kills.map(|kills| (inode, kills)).into_iter().collect(),
        pids: pids(folder),
    })
}

fn read_v1(folder: impl Fn(&str) -> PathBuf) -> Option<CgroupCounters> {
    let (memory, cpu) = (folder("memory"), folder("cpuacct"));
    let mut tracking = [folder("freezer"), cpu.clone(), memory.clone()].into_iter();
    let (inode_now, tracking) = tracking.find_map(|folder| Some((inode(&folder)?, folder)))?;
    let kills = |folder: PathBuf| {
        let kills = keyed(&folder, "memory.oom_control", "oom_kill").filter(|&kills| kills > 0)?;
        Some((inode(&folder)?, kills))
    };
    Some(CgroupCounters {
        inode: inode_now,
        cpu_ms: number(&cpu, "cpuacct.usage").map(|ns| ns / 1_000_000),
        peak_bytes: number(&memory, "memory.max_usage_in_bytes"),
        limit_bytes: number(&memory, "memory.limit_in_bytes").filter(|&limit| limit < NO_LIMIT),
        oom_kills: subtree(&memory).into_iter().filter_map(kills).collect(),
        pids: pids(&tracking),
    })
}

fn subtree(top: &Path) -> Vec<PathBuf> {
    let mut folders = vec![top.to_owned()];
    let mut next = 0;
    while next < folders.len().min(MAX_FOLDERS) {
        // A folder with two links has no folders in it, and listing one is slow.
        if read::metadata(&folders[next]).is_some_and(|folder| folder.nlink() != 2) {
            let entries = read::entries(&folders[next]);
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(inner.map(|entry| entry.path()));
        }
        next += 1;
    }
    folders
}

fn pids(top: &Path) -> BTreeSet<u32> {
    let list = |folder: PathBuf| read::text(&folder.join("cgroup.procs"));
    let lists: String = subtree(top).into_iter().filter_map(list).collect();
    lists.lines().filter_map(|pid| pid.parse().ok()).collect()
}

fn inode(folder: &Path) -> Option<u64> {
    Some(read::metadata(folder)?.ino())
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    read::number(&folder.join(file))
}

fn keyed(folder: &Path, file: &str, key: &str) -> Option<u64> {
    read::keyed(&folder.join(file), key)
}
