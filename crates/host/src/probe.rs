//! Finds a job on this node, and has the sources sample it.

use std::path::Path;

use gpuacct_slurm::HookEnv;
use gpuacct_slurm::cgroup::{self, JobCgroup, Reading};
use gpuacct_slurm::process::{self, Process};

use crate::claims::{self, Claim};
use crate::source::Scene;
use crate::{Census, Sources};

pub struct Probe {
    env: HookEnv,
    step_daemon: Option<u32>,
    cgroup: Option<JobCgroup>,
    node: Claim,
}

impl Probe {
    pub fn new(env: &HookEnv) -> Self {
        let node = Claim::make(claims::NODE, env.job);
        Self { env: env.clone(), step_daemon: None, cgroup: None, node }
    }

    /// Whether the last sample found one of the job's steps on this node.
    pub fn has_step(&self) -> bool {
        self.step_daemon.is_some()
    }

    /// Samples a running job. A step's daemon leads to the job's cgroup.
    pub fn sample(&mut self, sources: &mut Sources, now_secs: i64, step_ended: bool) {
        let is_ours = |process: &Process| process.runs_step_of(&self.env);
        let known = self.step_daemon.and_then(Process::read).filter(is_ours);
        self.step_daemon = known.or_else(|| process::all().find(is_ours)).map(|daemon| daemon.pid);
        let reading = self.step_daemon.and_then(|daemon| {
            self.cgroup = cgroup::of_process(daemon).or(self.cgroup.take());
            self.cgroup.as_ref()?.read(Path::new(cgroup::ROOT))
        });
        sources.sample(&Scene { step_ended, ..self.scene(reading, now_secs) });
    }

    /// Samples the node's own counters, before the job's first step or after its last.
    pub fn sample_node(&mut self, sources: &mut Sources, now_secs: i64) {
        sources.sample(&self.scene(None, now_secs));
    }

    /// Gives `None` while the job has no cgroup.
    pub fn census(&self) -> Option<Census> {
        Census::take(self.cgroup.as_ref()?, Path::new(cgroup::ROOT))
    }

    fn scene(&mut self, cgroup: Option<Reading>, now_secs: i64) -> Scene<'static> {
        let node_was_shared = self.node.was_shared();
        Scene { root: Path::new("/"), cgroup, now_secs, step_ended: false, node_was_shared }
    }
}
