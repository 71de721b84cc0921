//! When the job's script is read. Slurm removes it before the epilog.

use std::path::PathBuf;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_slurm::{cluster, conf};

use super::state::State;
use crate::{log, script};

#[derive(Default)]
pub struct ScriptWatch {
    path: Option<PathBuf>,
}

impl ScriptWatch {
    /// A job that may still end too soon for findings is spared the cost.
    pub fn on_step(&mut self, config: &Config, state: &mut State) {
        let (job, old_enough) = (&state.job, Duration::from_secs(config.advice.min_secs / 2));
        if state.script.is_some() || state.age() < Some(old_enough) {
            return;
        }
        let find = || cluster::script_path(&conf::of_job(&job.env), &job.env);
        let path = self.path.get_or_insert_with(find);
        if path.exists() {
            let found = log::or_log(job.id(), "read the job's script", script::look_at(path, job));
            state.script = Some(found.unwrap_or_default());
        }
    }
}
