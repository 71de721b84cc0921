//! Threads, and bytes read and written, from /proc for the processes in the job's cgroup.

use std::collections::BTreeMap;

use gpuacct_os::read;
use procfs::process::{Io, Stat};
use serde::{Deserialize, Serialize};

use crate::counters::Counters;
use crate::source::{Found, SampleContext, Source};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Processes {
    threads: Option<u64>,
    read_bytes: Counters,
    written_bytes: Counters,
}

impl Source for Processes {
    fn sample(&mut self, context: &SampleContext) {
        if context.cgroup.is_none() {
            return;
        }
        let processes: BTreeMap<i32, &Stat> =
            context.processes.iter().map(|stat| (stat.pid, stat)).collect();
        let threads = context.users_processes().map(|stat| stat.num_threads.unsigned_abs());
        self.threads = self.threads.max(threads.reduce(u64::saturating_add));

        // A process's bytes pass to its parent when it ends, so only whole trees are counters.
        let mut trees = BTreeMap::<u64, (u64, u64)>::new();
        for process in processes.values() {
            let Some(io) = read::parsed::<Io>(&context.file_of(process, "io")) else { continue };
            let line = std::iter::successors(Some(process), |child| processes.get(&child.ppid));
            let top = line.take(processes.len()).last().unwrap_or(process);
            let (read, written) = trees.entry(top.pid.unsigned_abs().into()).or_default();
            (*read, *written) = (read.saturating_add(io.rchar), written.saturating_add(io.wchar));
        }
        self.read_bytes.update(trees.iter().map(|(&top, &(read, _))| (top, read)));
        self.written_bytes.update(trees.iter().map(|(&top, &(_, written))| (top, written)));
    }

    fn report(&self, found: &mut Found) {
        found.host.threads = self.threads;
        found.host.read_bytes = self.read_bytes.total();
        found.host.written_bytes = self.written_bytes.total();
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_slurm::cgroup::CgroupCounters;

    use super::*;
    use crate::made_up::{Root, found_by};

    #[test]
    fn a_childs_bytes_count_once_when_they_pass_to_its_parent() {
        let (root, mut source) = (Root::new(), Processes::default());
        let mut sample = |processes: &[(u32, &str, u32, u64, u64)]| {
            for (pid, name, parent, threads, read) in processes {
                root.stat(&pid.to_string(), &format!("{pid} ({name}) S"), *parent, 0, *threads);
                let rest =
                    "syscr: 0\nsyscw: 0\nread_bytes: 0\nwrite_bytes: 0\ncancelled_write_bytes: 0";
                root.write(&format!("proc/{pid}/io"), format!("rchar: {read}\nwchar: 1\n{rest}"));
            }
            let pids = processes.iter().map(|process| process.0).collect();
            source
                .sample(&root.context(Some(CgroupCounters { pids, ..CgroupCounters::default() })));
        };
        sample(&[
            (10, "slurmstepd", 1, 6, 5),
            (11, "a) (b", 10, 1, 100),
            (12, "python", 11, 8, 900),
        ]);
        sample(&[(10, "slurmstepd", 1, 6, 5), (11, "a) (b", 10, 1, 1100)]);
        sample(&[(20, "slurmstepd", 1, 6, 7)]);
        let host = found_by(&source).host;
        assert_eq!((host.threads, host.read_bytes), (Some(9), Some(1112)));
    }
}
