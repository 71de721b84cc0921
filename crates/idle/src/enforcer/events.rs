//! Tells the site's program what has happened to a job.

use gpuacct_config::Config;
use gpuacct_delivery::helper::Helper;
use gpuacct_delivery::{Outbox, events};
use gpuacct_os::background::Unfinished;
use gpuacct_os::log;
use gpuacct_slurm::LocalJob;
use serde_json::{Value, json};

use super::view::View;

/// It doesn't wait, so that a slow program can't delay a countdown.
pub fn send(name: &str, mut figures: Value, job: &LocalJob, view: &View, config: &Config) {
    if config.notify.program.is_none() {
        return;
    }
    let own = view.own();
    figures["job"] = json!(view.id());
    figures["user"] = json!(own.user);
    figures["account"] = json!(own.account);
    figures["partition"] = json!(own.partition);
    figures["gpus"] = json!(view.parts.iter().map(|part| part.gpus).sum::<Option<u64>>());
    let (event, job, config) =
        (events::event(name, &job.env.cluster, figures), job.clone(), config.clone());
    Unfinished::spawn(move || {
        let helper = &Helper::this_program();
        let outbox = Outbox { config: &config, slurm: &job.slurm, node: &job.env.node, helper };
        log::or_log(job.id(), "pass an event to notify.program", outbox.event(event));
    });
}
