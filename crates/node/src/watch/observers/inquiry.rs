//! Asks slurmctld about the job, and tells its batch host to expect the report.

use std::thread;
use std::time::{Duration, Instant};

use gpuacct_os::errand::{Bell, Errand};
use gpuacct_os::log;
use gpuacct_protocol::message::{Message, SEND_LIMIT};
use gpuacct_protocol::paths;
use gpuacct_record::NodeUsage;
use gpuacct_slurm::scontrol::{self, Description};

use crate::job::LocalJob;
use crate::tasks::Helper;
use crate::watch::observer::{Observer, Scene};

/// Each pause is twice the last, so the tries span about 50 s.
const TRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A job that is over before the answer has come waits this long for it.
const LAST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Inquiry(Option<Errand<Option<Description>>>);

impl Observer for Inquiry {
    /// Only the first node asks. It does so now, because by its end a requeued job shows false times.
    fn on_start(&mut self, scene: &mut Scene) {
        let (job, bell) = (scene.state.job.clone(), scene.bell.clone());
        self.0 = (job.position == 0).then(|| scene.bell.send(move || describe(job, &bell)));
    }

    fn attend(&mut self, scene: &mut Scene) {
        if let Some(description) = Errand::take_result(&mut self.0) {
            scene.state.description = description;
            scene.state.save();
        }
    }

    fn before_merge(&mut self, scene: &mut Scene, _: &NodeUsage) {
        if let Some(errand) = self.0.take() {
            scene.state.description = errand.wait_until(Instant::now() + LAST_WAIT).flatten();
        }
    }
}

fn describe(job: LocalJob, bell: &Bell) -> Option<Description> {
    let described = retry(|| scontrol::describe(&job.slurm, &job.env));
    let description = log::or_log(job.id(), "ask slurmctld", described)??;
    let is_other_node = |host: &String| *host != job.env.node && job.node_names().contains(host);
    if let Some(host) = description.batch_host.clone().filter(is_other_node) {
        bell.send(move || {
            let (helper, message) = (Helper::this_program(), Message::ExpectReport);
            let tell =
                || helper.send(&job.slurm, &host, paths::socket(job.id()), &message, SEND_LIMIT);
            log::or_log(job.id(), "reach the batch host", retry(tell));
        });
    }
    Some(description)
}

fn retry<T, E>(attempt: impl Fn() -> Result<T, E>) -> Result<T, E> {
    for tried in 0..TRIES - 1 {
        match attempt() {
            Err(_) => thread::sleep(FIRST_PAUSE * (1 << tried)),
            done => return done,
        }
    }
    attempt()
}
