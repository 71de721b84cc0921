//! Fetches the other components of a heterogeneous job, for the report that its first one writes.

use std::thread;
use std::time::{Duration, Instant};

use gpuacct_advice::{Components, TimeZone};
use gpuacct_config::Config;
use gpuacct_os::log;
use gpuacct_protocol::Ended;
use gpuacct_record::{Job, Run};
use gpuacct_slurm::{LocalJob, sacct};
use serde::{Deserialize, Serialize};

/// Each component stores its own record, up to KillWait after the first one has ended.
const PATIENCE: Duration = Duration::from_secs(40);
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// A component's row. A job's own form leaves the comment out when it is sent.
#[derive(Serialize, Deserialize)]
pub struct Component {
    job: Job,
    admin_comment: String,
}

/// Gives `None` for a job that has no other components.
pub fn whole_job<'a>(
    first: &Run,
    others: Vec<Component>,
    config: &'a Config,
    zone: &'a TimeZone,
) -> Option<Components<'a>> {
    let mut first = (!others.is_empty()).then(|| first.clone())?;
    first.job.printed_id = Some(format!("{}+0", first.job.id));
    let read = |Component { job, admin_comment }| {
        Run::of_row(Job { admin_comment: admin_comment.into(), ..job })
    };
    Components::new([first].into_iter().chain(others.into_iter().map(read)).collect(), config, zone)
}

/// Waits for their records. One that has not come by then is given without, and so reads as unknown.
pub fn await_others(config: &Config, job: &LocalJob, order: &Ended) -> Vec<Component> {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
    let first = Job {
        printed_id: Some(format!("{}+0", job.id())),
        start: order.job.start,
        ..Job::default()
    };
    loop {
        let rows = log::or_log(
            job.id(),
            "ask for the other components",
            sacct::rows(&job.slurm, &[job.id()], PATIENCE),
        );
        let is_up = rows.is_some();
        let counts_gpus = rows.iter().flatten().any(|row| row.gpus.is_some());
        let mut rows: Vec<_> = rows
            .into_iter()
            .flatten()
            .filter(|row| row.ran_with(&first) && row.id != job.id())
            .collect();
        rows.sort_by_key(Job::component);
        // A row without GPUs says nothing where Slurm's accounting counts none.
        if config.gpu_jobs_only && counts_gpus {
            rows.iter_mut().for_each(|row| _ = row.gpus.get_or_insert(0));
        }
        let is_awaited = |row: &Job| row.gpus != Some(0) && !Run::of_row(row.clone()).has_record();
        if !is_up
            || Instant::now() + pause >= deadline
            || !(rows.is_empty() || rows.iter().any(is_awaited))
        {
            return rows.into_iter().map(|row| component(row, order)).collect();
        }
        thread::sleep(pause);
        pause *= 2;
    }
}

fn component(row: Job, order: &Ended) -> Component {
    let admin_comment = row.admin_text().into_owned();
    Component { job: Job { name: order.job.name.clone(), ..row }, admin_comment }
}
