//! Reads where a node of a larger job stands in the cluster. Slurm's files may be on a slow server.

use std::time::{Duration, Instant};

use gpuacct_os::background::BackgroundTask;
use gpuacct_record::NodeUsage;
use gpuacct_slurm::cluster;
use gpuacct_slurm::gres::NodeGres;

use crate::state::Place;
use crate::watch::observer::{Observer, WatchContext};

const LAST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Locator {
    has_asked: bool,
    task: Option<BackgroundTask<Place>>,
}

impl Observer for Locator {
    fn attend(&mut self, context: &mut WatchContext) {
        if !std::mem::replace(&mut self.has_asked, true) && context.state.job.node_count > 1 {
            let env = context.state.job.env.clone();
            self.task = Some(context.waker.spawn(move || Place {
                // A failure was logged when the job's GPUs were looked up in the same files.
                gpus: NodeGres::read(&env).ok().and_then(|gres| gres.count()),
                block: cluster::block(&env),
            }));
        }
        if let Some(place) = BackgroundTask::take_result(&mut self.task) {
            context.state.place = place;
        }
    }

    fn on_end(&mut self, context: &mut WatchContext, _: Instant) {
        self.attend(context);
    }

    fn before_merge(&mut self, context: &mut WatchContext, _: &NodeUsage) {
        let deadline = Instant::now() + LAST_WAIT;
        if let Some(place) = self.task.take().and_then(|task| task.wait_until(deadline)) {
            context.state.place = place;
        }
    }
}
