//! Has the job's script read while the job runs, because Slurm removes it before the epilog.

use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use gpuacct_os::background::BackgroundTask;
use gpuacct_os::log;
use gpuacct_record::NodeUsage;
use gpuacct_slurm::{LocalJob, cluster, conf};

use crate::Error;
use crate::script::{self, Found, Subject};
use crate::state::State;
use crate::watch::observer::{Observer, WatchContext};

/// A busy node can miss the deadline, but a script that is never readable must not fill the log.
const MOST_TRIES: u32 = 3;

#[derive(Default)]
pub struct Script {
    /// The job's age at which to look again.
    next_look: Duration,
    failures: u32,
    task: Option<BackgroundTask<Option<Result<Found, Error>>>>,
}

impl Script {
    /// Gives `None` if the script is worth another try.
    fn settle(&mut self, job: &LocalJob, outcome: Result<Found, Error>) -> Option<Found> {
        self.failures += u32::from(outcome.is_err());
        let found = log::or_log(job.id(), "read the job's script", outcome);
        found.or((self.failures >= MOST_TRIES).then(Found::default))
    }
}

impl Observer for Script {
    fn attend(&mut self, WatchContext { config, state, host, waker, .. }: &mut WatchContext) {
        let outcome = BackgroundTask::take_result(&mut self.task).flatten();
        if let Some(found) = outcome.and_then(|outcome| self.settle(&state.job, outcome)) {
            keep(found, state);
            state.save();
        }
        // A job that may still end too soon for findings is spared the cost.
        let old_enough = self.next_look.max(Duration::from_secs(config.advice.min_secs / 2));
        let Some(age) = state.age().filter(|&age| age >= old_enough) else { return };
        if host.has_step() && state.script.is_none() && self.task.is_none() {
            // Only the batch host will ever find the script, so the others look ever more rarely.
            self.next_look = age * 3 / 2;
            let job = state.job.clone();
            let program = state.description.as_ref().and_then(|known| known.program.clone());
            self.task = Some(waker.spawn(move || read(&job, program)));
        }
    }

    fn before_merge(&mut self, context: &mut WatchContext, _: &NodeUsage) {
        let deadline = Instant::now() + script::LIMIT;
        let outcome = self.task.take().and_then(|task| task.wait_until(deadline)?);
        if let Some(found) = outcome.and_then(|outcome| self.settle(&context.state.job, outcome)) {
            keep(found, context.state);
        }
    }
}

fn keep(Found { lines, sizes, step_files }: Found, state: &mut State) {
    (state.script, state.script_sizes, state.step_files) = (Some(lines), sizes, step_files);
}

/// Gives `None` if the script isn't on this node, or not yet.
fn read(job: &LocalJob, program: Option<String>) -> Option<Result<Found, Error>> {
    let path = cluster::script_path(&conf::of_job(&job.env), &job.env);
    let script = path.exists().then(|| Subject::Script(path.into_os_string().into_vec()));
    Some(script::look_at(script.or(program.map(Subject::Program))?, job))
}
