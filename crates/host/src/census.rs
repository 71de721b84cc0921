//! What is in a job's cgroup at one moment. It does not go into the record.

use std::collections::BTreeMap;
use std::path::Path;

use gpuacct_os::processes;
use gpuacct_os::processes::Process;
use gpuacct_slurm::cgroup::JobCgroup;

#[derive(Default)]
pub struct Census {
    pub memory_bytes: Option<u64>,
    pub rss_bytes: Option<u64>,
    pub processes: u64,
    /// How many threads are in each state.
    pub threads: BTreeMap<&'static str, u64>,
}

impl Census {
    /// Gives `None` when the cgroup is gone.
    pub(crate) fn take(cgroup: &JobCgroup, root: &Path) -> Option<Self> {
        let [memory_bytes, rss_bytes] = cgroup.memory_now(root);
        let mut census = Self { memory_bytes, rss_bytes, ..Self::default() };
        let processes = cgroup.read(root)?.pids.into_iter().filter_map(Process::read);
        for process in processes.filter(|process| !process.is_named("slurmstepd")) {
            census.processes += 1;
            for letter in processes::thread_states(process.pid) {
                let state = match letter {
                    'R' => "running",
                    'S' => "sleeping",
                    'D' => "disk-sleep",
                    _ => "other",
                };
                *census.threads.entry(state).or_default() += 1;
            }
        }
        Some(census)
    }
}
