//! Asks slurmctld about the job, and tells its batch host to expect the report.

use std::thread;
use std::time::{Duration, Instant};

use gpuacct_delivery::helper::Helper;
use gpuacct_os::background::{BackgroundTask, Waker};
use gpuacct_os::{log, paths};
use gpuacct_protocol::message::{Message, SEND_LIMIT};
use gpuacct_record::NodeUsage;
use gpuacct_slurm::LocalJob;
use gpuacct_slurm::scontrol::{self, Description};

use crate::watch::observer::{Observer, WatchContext};

/// Each pause is twice the last, so the tries span about 50 s.
const TRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A job that is over before the answer has come waits this long for it.
const LAST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Inquiry(Option<BackgroundTask<Option<Description>>>);

impl Observer for Inquiry {
    /// Only the first node asks. It does so now, because by its end a requeued job shows false times.
    fn on_start(&mut self, context: &mut WatchContext) {
        let (job, waker) = (context.state.job.clone(), context.waker.clone());
        self.0 = (job.position == 0).then(|| context.waker.spawn(move || describe(job, &waker)));
    }

    fn attend(&mut self, context: &mut WatchContext) {
        if let Some(description) = BackgroundTask::take_result(&mut self.0) {
            context.state.description = description;
            context.state.save();
        }
    }

    fn before_merge(&mut self, context: &mut WatchContext, _: &NodeUsage) {
        if let Some(task) = self.0.take() {
            context.state.description = task.wait_until(Instant::now() + LAST_WAIT).flatten();
        }
    }
}

fn describe(job: LocalJob, waker: &Waker) -> Option<Description> {
    let described = retry(|| scontrol::describe(&job.slurm, &job.env));
    let description = log::or_log(job.id(), "ask slurmctld", described)??;
    let is_other_node = |host: &String| *host != job.env.node && job.node_names().contains(host);
    if let Some(host) = description.batch_host.clone().filter(is_other_node) {
        waker.spawn(move || {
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
