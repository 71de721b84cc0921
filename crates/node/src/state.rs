//! What a watcher must not forget if it is killed. A later version's epilog may read it, after an
//! upgrade, so fields may be added but not changed.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gpuacct_advice::metrics::FaultKey;
use gpuacct_gpu::kernel_log::LoggedFaults;
use gpuacct_host::{HostActivity, Pace, Sources};
use gpuacct_os::clock::{Clock, Now};
use gpuacct_os::{files, log, paths};
use gpuacct_protocol::idle::Sighting;
use gpuacct_protocol::message::{Part, Sender};
use gpuacct_protocol::running::{Marks, Slot};
use gpuacct_protocol::versioned;
use gpuacct_record::{Intervention, JobId, NodeUsage, Reason, Script, ScriptLines, Tally, Vendor};
use gpuacct_scan::comment;
use gpuacct_scan::output::Scan;
use gpuacct_scan::script::StepFile;
use gpuacct_slurm::LocalJob;
use gpuacct_slurm::scontrol::Description;
use serde::{Deserialize, Serialize};

use crate::job::Gpus;
use crate::{Error, job};

const STATE_FILE: &str = "state.json";
const GPUS_FILE: &str = "gpus.json";
const COMMENT_FILE: &str = "comment";
const NO_EPILOG_FILE: &str = "no-epilog";

#[derive(Serialize, Deserialize)]
pub struct State {
    /// The format's version. The first release wrote none.
    #[serde(default)]
    v: u32,
    pub job: LocalJob,
    pub gpus: Gpus,
    pub vendor: Option<Vendor>,
    pub clock: Clock,
    /// This is unknown when no prolog was seen.
    pub began: Option<Now>,
    pub description: Option<Description>,
    pub is_batch_host: bool,
    pub stdout_path: Option<Vec<u8>>,
    pub host: Sources,
    #[serde(default)]
    pub pace: Pace,
    #[serde(default)]
    pub activity: HostActivity,
    /// The last moment at which the job was seen not to be able to run here yet.
    pub ready: Option<Now>,
    /// Only the batch host knows this.
    pub script_ended: Option<Now>,
    #[serde(default)]
    pub logged_xids: LoggedFaults,
    /// Only the batch host reads the job's output.
    pub output: Option<Scan>,
    /// What other nodes have sent so far.
    pub parts: Vec<Part>,
    /// This is known once the job's script has been read, which only its batch host can do.
    pub script: Option<ScriptLines>,
    pub script_sizes: Option<Script>,
    /// A requeue needs these even if the job's output is not read.
    #[serde(default)]
    pub step_files: Vec<StepFile>,
    #[serde(default)]
    pub exported_faults: Vec<(FaultKey, u64)>,
    #[serde(default)]
    pub runs_imex: bool,
    pub imex_failed_at: Option<i64>,
    /// Only the first node has this.
    pub intervention: Option<Intervention>,
    /// Only the node that writes the report has these.
    #[serde(default)]
    pub sightings: Vec<Sighting>,
    /// The last look at the output failed, so newer progress may have been missed.
    #[serde(skip)]
    pub output_is_stale: bool,
    /// All that the job wrote before this has been read, as far as it is to be read.
    #[serde(skip)]
    pub output_read_at: Option<Instant>,
    /// When Slurm's prologs for the job ended on this node, once that is known.
    #[serde(skip)]
    pub prologs_ended: Option<Instant>,
    #[serde(skip)]
    pub checkpoint_lost: bool,
    #[serde(skip)]
    pub place: Place,
}

/// Where a node of a larger job stands in the cluster.
#[derive(Clone, Default)]
pub struct Place {
    /// How many GPUs the node has, the job's or not.
    pub gpus: Option<u64>,
    pub block: Option<String>,
}

impl State {
    pub fn begin(job: LocalJob) -> Self {
        let mut state = Self::blank(job);
        state.began = Some(state.clock.now());
        state.ready = state.began;
        state.remove();
        let folder = paths::job_folder(state.job.id());
        log::or_log(state.job.id(), "make its folder", files::make_folder(&folder));
        state
    }

    /// Takes up the dead watcher's state, or else makes one from what the epilog alone knows.
    pub fn recover(job: LocalJob) -> Self {
        let (id, folder) = (job.id(), paths::job_folder(job.id()));
        match Self::read(&job) {
            Ok(state) => {
                log::job(id, "its watcher died; going on from the checkpoint");
                state
            }
            Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound && !folder.exists() => {
                Self::blank(job)
            }
            Err(error) => {
                log::job(id, format_args!("its watcher died, and the checkpoint is lost: {error}"));
                Self { checkpoint_lost: true, ..Self::blank(job) }
            }
        }
    }

    /// Whether the state in the job's folder is another attempt's, whose epilog never came.
    pub fn is_left_over(job: &LocalJob) -> bool {
        let attempt = |job: &LocalJob| (job.env.start, job.env.restarts, job.env.sluid.clone());
        Self::read(job).is_ok_and(|state| attempt(&state.job) != attempt(job))
    }

    /// The prolog leaves this mark when it ends an earlier attempt.
    pub fn mark_missed_epilog(job: &LocalJob) {
        let _ = fs::write(paths::job_folder(job.id()).join(NO_EPILOG_FILE), "");
    }

    pub fn missed_epilog(&self) -> bool {
        self.path(NO_EPILOG_FILE).exists()
    }

    /// The epilog is told the job's comment anew, and leaves it for the watcher.
    pub fn leave_comment(job: &LocalJob) {
        // An epilog without the job's credential is told neither its partition nor its comment.
        if job.env.partition.is_some() {
            let _ = fs::write(paths::job_folder(job.id()).join(COMMENT_FILE), &job.env.comment);
        }
    }

    /// Takes up labels and options that the user changed while the job ran.
    pub fn take_up_comment(&mut self) {
        if let Ok(comment) = fs::read(self.path(COMMENT_FILE)) {
            self.job.env.comment = comment;
        }
    }

    fn read(job: &LocalJob) -> Result<Self, Error> {
        Ok(versioned::from_json(&fs::read(paths::job_folder(job.id()).join(STATE_FILE))?)?)
    }

    fn blank(job: LocalJob) -> Self {
        let (gpus, vendor) = job::gpus_of(&job);
        Self {
            v: versioned::FORMAT_VERSION,
            gpus,
            vendor,
            job,
            clock: Clock::start(),
            began: None,
            description: None,
            is_batch_host: false,
            stdout_path: None,
            host: Sources::default(),
            pace: Pace::default(),
            activity: HostActivity::default(),
            ready: None,
            script_ended: None,
            logged_xids: LoggedFaults::default(),
            output: None,
            parts: Vec::new(),
            script: None,
            script_sizes: None,
            step_files: Vec::new(),
            exported_faults: Vec::new(),
            runs_imex: false,
            imex_failed_at: None,
            intervention: None,
            sightings: Vec::new(),
            output_is_stale: false,
            output_read_at: None,
            prologs_ended: None,
            checkpoint_lost: false,
            place: Place::default(),
        }
    }

    /// Notes that all the time so far was the site's, and not the job's.
    pub fn note_not_ready(&mut self) {
        self.ready = Some(self.clock.now());
    }

    pub fn age(&self) -> Option<Duration> {
        Some(Duration::from_micros(self.clock.now().us.abs_diff(self.began?.us)))
    }

    /// Adds the host's figures and the job's times to a usage that has only the GPUs' side.
    pub fn complete(&self, usage: &mut NodeUsage, until: Now) {
        self.host.report(self.job.env.cpus_at(self.job.position), usage);
        usage.vendor = usage.vendor.or(self.vendor);
        self.pace.report(usage);
        self.activity.report(usage.course.stalls.as_deref_mut().unwrap_or_default());
        usage.course.prolog_ms =
            self.ready.zip(self.began).map(|(ready, began)| ready.ms().abs_diff(began.ms()));
        usage.course.script_end_ms = self.script_ended.map(Now::ms);
        self.logged_xids.add_to(usage);
        usage.span_ms = self.began.map(|began| (began.ms(), until.ms()));
        if self.checkpoint_lost {
            usage.node.reasons.insert(Reason::CheckpointLost);
        }
    }

    pub fn tally(&self, usage: NodeUsage) -> Tally {
        let mut tally = Tally::of_node(self.job.position, usage);
        tally.add_host_detail(self.host.detail());
        tally.add_script(self.script.clone().unwrap_or_default());
        tally.add_script_sizes(self.script_sizes.clone());
        let has_own_file = comment::progress_file(&self.job.env.comment).is_some();
        tally.add_output(self.output.as_ref().and_then(|scan| scan.output(has_own_file)));
        tally.add_intervention(self.intervention.clone());
        tally.add_position(self.place.gpus, self.place.block.clone());
        if self.host.was_alone() && self.began.is_some() {
            tally.add_alone();
        }
        tally
    }

    /// Names this attempt to other nodes. `epilog` is unknown while the job runs.
    pub fn sender(&self, epilog: Option<i64>) -> Sender {
        let (env, prolog) = (&self.job.env, self.began.map(Now::secs));
        Sender {
            node_list: env.node_list.clone(),
            restarts: prolog.and(env.restarts),
            start: env.start,
            prolog,
            epilog,
        }
    }

    pub fn marks(&self) -> Marks {
        let told = Slot { start: self.job.env.start, restarts: self.job.env.restarts };
        Marks { told, prolog: self.began.map(Now::secs) }
    }

    pub fn has_gpu_figures(job: JobId) -> bool {
        paths::job_folder(job).join(GPUS_FILE).exists()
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
        let _ = fs::remove_dir_all(paths::job_folder(self.job.id()));
    }

    /// A later attempt of the job may have the folder by now.
    pub fn remove_unless_taken_over(&self) {
        if Self::read(&self.job)
            .is_ok_and(|saved| saved.began.map(Now::ms) == self.began.map(Now::ms))
        {
            self.remove();
        }
    }

    /// A live watcher needs no checkpoint, so it goes on without, and says so once.
    fn write(&self, name: &str, content: &[u8]) {
        if let Err(error) = files::replace(&self.path(name), content) {
            let id = self.job.id();
            log::once("checkpoint", format_args!("job {id}: can't write a checkpoint: {error}"));
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        paths::job_folder(self.job.id()).join(name)
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_lab::assert_opens_whole;

    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/state-v1.json");

    #[test]
    fn a_version_1_checkpoint_opens_whole() {
        assert_opens_whole::<State>(STORED);
        assert_opens_whole::<State>(include_str!("../../../tests/fixtures/f412653/state.json"));
    }

    #[test]
    fn a_checkpoint_of_a_later_format_is_not_misread() {
        let later = STORED.replacen('{', r#"{"v":2,"#, 1);
        let opened = versioned::from_json::<State>(later.as_bytes());
        assert!(matches!(opened, Err(gpuacct_protocol::Error::LaterFormat(2))));
    }
}
