//! Reads where a node of a larger job stands in the cluster. Slurm's files may be on a slow server.

use std::time::{Duration, Instant};

use gpuacct_os::errand::Errand;
use gpuacct_record::NodeUsage;
use gpuacct_slurm::cluster;
use gpuacct_slurm::gres::NodeGres;

use crate::state::Place;
use crate::watch::observer::{Observer, Scene};

const LAST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Locator {
    has_asked: bool,
    errand: Option<Errand<Place>>,
}

impl Observer for Locator {
    fn attend(&mut self, scene: &mut Scene) {
        if !std::mem::replace(&mut self.has_asked, true) && scene.state.job.node_count > 1 {
            let env = scene.state.job.env.clone();
            self.errand = Some(scene.bell.send(move || Place {
                // A failure was logged when the job's GPUs were looked up in the same files.
                gpus: NodeGres::read(&env).ok().and_then(|gres| gres.count()),
                block: cluster::block(&env),
            }));
        }
        if let Some(place) = Errand::take_result(&mut self.errand) {
            scene.state.place = place;
        }
    }

    fn on_end(&mut self, scene: &mut Scene, _: Instant) {
        self.attend(scene);
    }

    fn before_merge(&mut self, scene: &mut Scene, _: &NodeUsage) {
        let deadline = Instant::now() + LAST_WAIT;
        if let Some(place) = self.errand.take().and_then(|errand| errand.wait_until(deadline)) {
            scene.state.place = place;
        }
    }
}
