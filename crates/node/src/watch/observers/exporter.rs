//! Keeps the exporters' files up to date while a job runs, and takes the job out of them at its end.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gpuacct_advice::metrics::{FaultKey, count_by_labels};
use gpuacct_config::Config;
use gpuacct_export::{JobSeries, health, job_file, job_map};
use gpuacct_gpu::Meter;
use gpuacct_record::{NodeUsage, Reason};

use crate::state::State;
use crate::watch::host::Ticket;
use crate::watch::observer::{Observer, WatchContext};

/// The file and its readings are at most 15 s old. Checkpoints come a little sooner than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(13);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const FRESH_FOR: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Exporter {
    /// When the series must next be written. It is `None` where the site wants none.
    due: Option<Instant>,
    /// The series are written once the host has been sampled for them.
    ticket: Option<Ticket>,
    checkpoints_seen: u64,
    is_mapped: bool,
}

impl Observer for Exporter {
    fn on_start(&mut self, context: &mut WatchContext) {
        health::refresh(context.config);
        self.due = context.config.textfile_dir.as_ref().map(|_| Instant::now());
    }

    fn attend(&mut self, context: &mut WatchContext) {
        let checkpoints = context.sampler.checkpoints();
        let has_news = std::mem::replace(&mut self.checkpoints_seen, checkpoints) != checkpoints;
        if has_news && !self.is_mapped && context.config.dcgm_job_map_dir.is_some() {
            let meter = context.sampler.meter();
            let gpus = meter.iter().flat_map(Meter::latest);
            let names = gpus.map(|(device, _)| job_map::name(device)).collect();
            job_map::update(context.config, Some(context.state.job.id()), names);
            self.is_mapped = meter.is_some();
        }
        let Some(due) = self.due else { return };
        if self.ticket.take_if(|ticket| context.host.has_served(*ticket)).is_some() {
            let age = context.state.age().unwrap_or_default();
            self.due = Some(Instant::now() + (age / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            publish_series(context, age);
        } else if self.ticket.is_none() && (has_news || due <= Instant::now()) {
            self.ticket = Some(context.host.ask_for_census());
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.ticket.map(|ticket| ticket.expires).or(self.due)
    }

    fn before_merge(
        &mut self,
        WatchContext { config, state, .. }: &mut WatchContext,
        usage: &NodeUsage,
    ) {
        job_map::update(config, None, Vec::new());
        let Some(folder) = &config.textfile_dir else { return };
        job_file::remove(folder, state.job.id());
        count_faults(config, state, usage);
        if usage.node.reasons.contains(&Reason::DriverHung) {
            health::update(config, |health| health.late_epilogs += 1);
        }
    }
}

fn publish_series(context: &mut WatchContext, job_age: Duration) {
    let Some(folder) = &context.config.textfile_dir else { return };
    let meter = context.sampler.meter();
    let usage = context.usage_so_far(meter.as_ref());
    count_faults(context.config, context.state, &usage);
    let fresh = meter.iter().filter(|meter| job_age.saturating_sub(meter.age()) <= FRESH_FOR);
    let mut detail = context.state.host.detail();
    if context.config.record_names == Some(false) {
        detail.software.drop_names();
    }
    let series = JobSeries {
        detail,
        has_lustre_series: context.config.lustre_series,
        env: &context.state.job.env,
        usage: &usage,
        gpus: fresh.flat_map(Meter::latest).collect(),
        census: context.host.take_census(),
        now_secs: context.state.clock.now().secs(),
    };
    series.publish(folder.clone());
}

/// A fault often ends its job before the next scrape, so the node's series count it too.
fn count_faults(config: &Config, state: &mut State, usage: &NodeUsage) {
    let counts = count_by_labels(&usage.faults);
    let counted: BTreeMap<_, _> = state.exported_faults.iter().cloned().collect();
    let rise = |(key, &count): (&FaultKey, &u64)| {
        let rise = count.saturating_sub(counted.get(key).copied().unwrap_or_default());
        (rise > 0).then(|| (key.clone(), rise))
    };
    let new: Vec<_> = counts.iter().filter_map(rise).collect();
    if !new.is_empty() {
        health::update(config, |health| {
            new.into_iter().for_each(|(key, n)| health.add_fault(key, n))
        });
        state.exported_faults = counts.into_iter().collect();
    }
}
