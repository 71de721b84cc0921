//! Has the job's script read while the job runs, because Slurm removes it before the epilog.

use std::time::{Duration, Instant};

use gpuacct_os::errand::Errand;
use gpuacct_os::log;
use gpuacct_record::NodeUsage;
use gpuacct_slurm::{cluster, conf};

use crate::job::LocalJob;
use crate::script::{self, Found};
use crate::watch::observer::{Observer, Scene};

#[derive(Default)]
pub struct Script {
    /// The job's age at which to look again.
    next_look: Duration,
    errand: Option<Errand<Option<Found>>>,
}

impl Observer for Script {
    fn attend(&mut self, Scene { config, state, host, bell, .. }: &mut Scene) {
        if let Some(found) = Errand::take_result(&mut self.errand).flatten() {
            (state.script, state.script_sizes) = (Some(found.lines), found.sizes);
            state.save();
        }
        // A job that may still end too soon for findings is spared the cost.
        let old_enough = self.next_look.max(Duration::from_secs(config.advice.min_secs / 2));
        let Some(age) = state.age().filter(|&age| age >= old_enough) else { return };
        if host.has_step() && state.script.is_none() && self.errand.is_none() {
            // Only the batch host will ever find the script, so the others look ever more rarely.
            self.next_look = age * 3 / 2;
            let job = state.job.clone();
            self.errand = Some(bell.send(move || read(&job)));
        }
    }

    fn before_merge(&mut self, scene: &mut Scene, _: &NodeUsage) {
        let deadline = Instant::now() + script::LIMIT;
        if let Some(found) = self.errand.take().and_then(|errand| errand.wait_until(deadline)?) {
            (scene.state.script, scene.state.script_sizes) = (Some(found.lines), found.sizes);
        }
    }
}

/// Gives `None` if the script isn't on this node, or not yet.
fn read(job: &LocalJob) -> Option<Found> {
    let path = cluster::script_path(&conf::of_job(&job.env), &job.env);
    let found = path.exists().then(|| script::look_at(&path, job))?;
    Some(log::or_log(job.id(), "read the job's script", found).unwrap_or_default())
}
