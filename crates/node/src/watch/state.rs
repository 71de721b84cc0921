//! What a watcher must not forget if it is killed. A later version's epilog may read it, after an
//! upgrade, so fields may be added but not changed.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use gpuacct_gpu::{Clock, Now};
use gpuacct_record::{NodeUsage, Reason, ScriptLines, Tally};
use gpuacct_report::metrics::FaultKey;
use gpuacct_slurm::cluster;
use gpuacct_slurm::gres::NodeGres;
use gpuacct_slurm::scontrol::Description;
use serde::{Deserialize, Serialize};

use super::host::HostTotals;
use crate::job::{Gpus, LocalJob};
use crate::message::Part;
use crate::{files, log};

const STATE_FILE: &str = "state.json";
const GPUS_FILE: &str = "gpus.json";

#[derive(Serialize, Deserialize)]
pub struct State {
    pub job: LocalJob,
    pub gpus: Gpus,
    pub clock: Clock,
    /// Unknown when no prolog was seen.
    pub began: Option<Now>,
    pub description: Option<Description>,
    pub is_batch_host: bool,
    pub stdout_path: Option<Vec<u8>>,
    pub host: HostTotals,
    /// What other nodes have sent so far.
    pub parts: Vec<Part>,
    /// Known once the job's script has been read, which only its batch host can do.
    pub script: Option<ScriptLines>,
    #[serde(default)]
    pub exported_faults: Vec<(FaultKey, u64)>,
    #[serde(default)]
    pub runs_imex: bool,
    pub imex_failed_at: Option<i64>,
    #[serde(skip)]
    pub checkpoint_lost: bool,
    #[serde(skip)]
    save_failed: std::cell::Cell<bool>,
}

impl State {
    pub fn begin(job: LocalJob) -> Self {
        let mut state = Self::blank(job);
        state.began = Some(state.clock.now());
        state.remove();
        let folder = files::job_folder(state.job.id());
        log::or_log(state.job.id(), "make its folder", files::make_folder(&folder));
        state
    }

    /// The dead watcher's state, or else what the epilog alone knows.
    pub fn recover(job: LocalJob) -> Self {
        let (id, folder) = (job.id(), files::job_folder(job.id()));
        match Self::read(&job) {
            Ok(state) => {
                log::job(id, "its watcher died; going on from the checkpoint");
                state
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !folder.exists() => {
                Self::blank(job)
            }
            Err(error) => {
                log::job(id, format_args!("its watcher died, and the checkpoint is lost: {error}"));
                Self { checkpoint_lost: true, ..Self::blank(job) }
            }
        }
    }

    pub fn read(job: &LocalJob) -> std::io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(files::job_folder(job.id()).join(STATE_FILE))?)?)
    }

    fn blank(job: LocalJob) -> Self {
        Self {
            gpus: job.gpus(),
            job,
            clock: Clock::start(),
            began: None,
            description: None,
            is_batch_host: false,
            stdout_path: None,
            host: HostTotals::default(),
            parts: Vec::new(),
            script: None,
            exported_faults: Vec::new(),
            runs_imex: false,
            imex_failed_at: None,
            checkpoint_lost: false,
            save_failed: false.into(),
        }
    }

    pub fn age(&self) -> Option<Duration> {
        Some(Duration::from_micros(self.clock.now().us.abs_diff(self.began?.us)))
    }

    /// Adds all that isn't the GPUs' to their side of the usage.
    pub fn complete(&self, usage: &mut NodeUsage, until: Now) {
        usage.node.host = self.host.figures(&self.job);
        usage.faults.extend(self.host.oom_kills(&self.job));
        usage.span_ms = self.began.map(|began| (began.ms(), until.ms()));
        if self.checkpoint_lost {
            usage.node.reasons.insert(Reason::CheckpointLost);
        }
    }

    pub fn tally(&self, usage: NodeUsage) -> Tally {
        let (mut tally, env) = (Tally::of_node(self.job.position, usage), &self.job.env);
        tally.add_script(self.script.clone().unwrap_or_default());
        if self.job.node_count > 1 {
            let gpus = NodeGres::read(env).ok().and_then(|gres| gres.count());
            tally.add_position(gpus, cluster::block(env));
        }
        tally
    }

    pub fn save(&self) {
        let json = serde_json::to_vec(self).expect("plain data always serialises");
        self.write(STATE_FILE, &json);
    }

    pub fn save_gpus(&self, checkpoint: &[u8]) {
        self.write(GPUS_FILE, checkpoint);
    }

    pub fn saved_gpus(&self) -> Option<Vec<u8>> {
        fs::read(self.path(GPUS_FILE)).ok()
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(files::job_folder(self.job.id()));
    }

    /// A live watcher needs no checkpoint, so it goes on without, and says so once.
    fn write(&self, name: &str, content: &[u8]) {
        if let Err(error) = files::replace(&self.path(name), content)
            && !self.save_failed.replace(true)
        {
            log::job(self.job.id(), format_args!("can't write a checkpoint: {error}"));
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        files::job_folder(self.job.id()).join(name)
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_lab::assert_opens_whole;

    use super::State;
    use crate::watch::sampler::Checkpoint;

    #[test]
    fn version_1_checkpoints_open_whole() {
        assert_opens_whole::<State>(include_str!("../../../../tests/fixtures/state-v1.json"));
        assert_opens_whole::<Checkpoint>(include_str!("../../../../tests/fixtures/gpus-v1.json"));
    }
}
