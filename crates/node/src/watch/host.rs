//! The job's use of the node itself. Slurm removes the job's cgroup before the epilog, so it is
//! sampled while the job runs, and once more when the plugin tells of a step's end.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use gpuacct_gpu::Now;
use gpuacct_record::units::add_known;
use gpuacct_record::{Blame, Fault, FaultKind, Host};
use gpuacct_slurm::cgroup::{self, JobCgroup, Reading};
use gpuacct_slurm::process::{self, Process};
use serde::{Deserialize, Serialize};

use super::network::Traffic;
use crate::claims::{self, Claim};
use crate::export::job_series::Census;
use crate::job::LocalJob;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Longer than the sampler's silence, so that a GPU job's watcher never wakes for this alone.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// When and where to sample.
pub struct HostWatch {
    born: Instant,
    sampled: Instant,
    step_daemon: Option<u32>,
    last_step_seen: Option<Now>,
    cgroup: Option<JobCgroup>,
    node: Claim,
}

#[derive(Default, Serialize, Deserialize)]
pub struct HostTotals {
    seen: bool,
    told_of_step_ends: bool,
    cpu_ms: Tallies,
    peak_bytes: Option<u64>,
    limit_bytes: Option<u64>,
    threads: Option<u64>,
    read_bytes: Tallies,
    written_bytes: Tallies,
    oom_kills: Tallies,
    first_oom_kill: Option<i64>,
    traffic: Traffic,
}

/// The sum of counters that come and go, as those of steps do.
#[derive(Default, Serialize, Deserialize)]
struct Tallies {
    gone: Option<u64>,
    current: BTreeMap<u64, u64>,
}

impl Tallies {
    fn update(&mut self, readings: impl IntoIterator<Item = (u64, u64)>) {
        let mut earlier = std::mem::replace(&mut self.current, readings.into_iter().collect());
        for (key, value) in &mut self.current {
            *value = earlier.remove(key).unwrap_or_default().max(*value);
        }
        self.gone = earlier.into_values().map(Some).fold(self.gone, add_known);
    }

    fn total(&self) -> Option<u64> {
        self.current.values().copied().map(Some).fold(self.gone, add_known)
    }
}

impl HostWatch {
    pub fn new(job: &LocalJob) -> Self {
        Self {
            born: Instant::now(),
            sampled: Instant::now(),
            step_daemon: None,
            last_step_seen: None,
            cgroup: None,
            node: Claim::make(claims::NODE, job.id()),
        }
    }

    /// The last sample is never older than a twentieth of a long job.
    fn pause(&self) -> Duration {
        (self.born.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    pub fn deadline(&self) -> Instant {
        self.sampled + self.pause()
    }

    /// Early, where the watcher is awake anyway.
    pub fn is_due(&self) -> bool {
        self.sampled.elapsed() >= self.pause() / 2
    }

    pub fn has_step(&self) -> bool {
        self.step_daemon.is_some()
    }

    pub fn last_step_seen(&self) -> Option<Now> {
        self.last_step_seen
    }

    pub fn sample(&mut self, totals: &mut HostTotals, job: &LocalJob, now: Now, step_ended: bool) {
        self.sampled = Instant::now();
        let is_ours = |process: &Process| process.runs_step_of(&job.env);
        let known = self.step_daemon.and_then(Process::read).filter(is_ours);
        self.step_daemon = known.or_else(|| process::all().find(is_ours)).map(|it| it.pid);
        let Some(daemon) = self.step_daemon else { return };
        self.last_step_seen = Some(now);
        self.cgroup = cgroup::of_process(daemon).or(self.cgroup.take());
        if let Some(reading) =
            (self.cgroup.as_ref()).and_then(|it| it.read(Path::new(cgroup::ROOT)))
        {
            totals.told_of_step_ends |= step_ended;
            totals.add(reading, now);
        }
    }

    /// `None` while the job has no cgroup.
    pub fn census(&self) -> Option<Census> {
        let (cgroup, root) = (self.cgroup.as_ref()?, Path::new(cgroup::ROOT));
        let [memory_bytes, rss_bytes] = cgroup.memory_now(root);
        let mut census = Census { memory_bytes, rss_bytes, ..Census::default() };
        let processes = cgroup.read(root)?.pids.into_iter().filter_map(Process::read);
        for process in processes.filter(|it| !it.is_named("slurmstepd")) {
            census.processes += 1;
            for letter in process::thread_states(process.pid) {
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

    /// Call it at the job's start and at its end.
    pub fn sample_network(&mut self, totals: &mut HostTotals) {
        totals.traffic.sample(self.node.was_shared());
    }
}

impl HostTotals {
    fn add(&mut self, reading: Reading, now: Now) {
        self.seen = true;
        self.cpu_ms.update(reading.cpu_ms.map(|ms| (reading.inode, ms)));
        self.peak_bytes = self.peak_bytes.max(reading.peak_bytes.filter(|&bytes| bytes > 0));
        self.limit_bytes = self.limit_bytes.max(reading.limit_bytes);
        if !reading.oom_kills.is_empty() {
            self.first_oom_kill.get_or_insert(now.secs());
        }
        self.oom_kills.update(reading.oom_kills);

        let processes = reading.pids.into_iter().filter_map(Process::read);
        let processes: BTreeMap<_, _> = processes.map(|it| (it.pid, it)).collect();
        let users = processes.values().filter(|it| !it.is_named("slurmstepd"));
        self.threads = self.threads.max(users.map(|it| it.threads).reduce(u64::saturating_add));
        // A process's bytes pass to its parent when it ends, so only whole trees are counters.
        let mut trees = BTreeMap::<u64, [u64; 2]>::new();
        for process in processes.values() {
            let line = std::iter::successors(Some(process), |it| processes.get(&it.parent));
            let top = line.take(processes.len()).last().unwrap_or(process);
            if let Some([read, written]) = process::io_bytes(process.pid) {
                let tree = trees.entry(top.pid.into()).or_default();
                *tree = [tree[0].saturating_add(read), tree[1].saturating_add(written)];
            }
        }
        self.read_bytes.update(trees.iter().map(|(&top, bytes)| (top, bytes[0])));
        self.written_bytes.update(trees.iter().map(|(&top, bytes)| (top, bytes[1])));
    }

    /// Absent without cgroups.
    pub fn figures(&self, job: &LocalJob) -> Option<Host> {
        let [net_rx_bytes, net_tx_bytes] = self.traffic.bytes();
        self.seen.then(|| Host {
            cpu_ms: self.cpu_ms.total(),
            cores: job.env.cpus_at(job.position),
            peak_bytes: self.peak_bytes,
            limit_bytes: self.limit_bytes,
            threads: self.threads,
            read_bytes: self.read_bytes.total(),
            written_bytes: self.written_bytes.total(),
            net_rx_bytes,
            net_tx_bytes,
            sampled: !self.told_of_step_ends,
        })
    }

    pub fn oom_kills(&self, job: &LocalJob) -> Option<Fault> {
        Some(Fault {
            blame: Blame::Application,
            kind: FaultKind::OomKill,
            time: self.first_oom_kill?,
            node: job.env.node.clone(),
            gpu: None,
            xid: None,
            count: self.oom_kills.total()?,
            shared: false,
        })
    }
}
