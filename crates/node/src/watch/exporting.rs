//! Keeps the exporters' files up to date while a job runs, and takes the job out of them at its end.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gpuacct_config::Config;
use gpuacct_gpu::Meter;
use gpuacct_record::{NodeUsage, Reason};
use gpuacct_report::metrics::{FaultKey, count_by_labels};

use super::state::State;
use crate::export::job_series::{Census, JobSeries};
use crate::export::{self, health, job_map};

/// The promise is a file and readings of at most 15 s. Checkpoints come a little sooner than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(13);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const FRESH_FOR: Duration = Duration::from_secs(15);

pub struct Exporter {
    is_wanted: bool,
    writes_series: bool,
    born: Instant,
    due: Instant,
    checkpoints_seen: u64,
    is_mapped: bool,
}

impl Exporter {
    pub fn new(config: &Config) -> Self {
        health::refresh(config);
        Self {
            is_wanted: config.textfile_dir.is_some() || config.dcgm_job_map_dir.is_some(),
            writes_series: config.textfile_dir.is_some(),
            born: Instant::now(),
            due: Instant::now(),
            checkpoints_seen: 0,
            is_mapped: false,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.writes_series.then_some(self.due)
    }

    pub fn is_due(&self, checkpoints: u64) -> bool {
        (self.is_wanted && checkpoints != self.checkpoints_seen)
            || self.deadline().is_some_and(|due| due <= Instant::now())
    }

    pub fn export(&mut self, config: &Config, state: &mut State, now: Reading) {
        let id = state.job.id();
        let mut gpus: Vec<_> = now.meter.into_iter().flat_map(Meter::latest).collect();
        if !self.is_mapped && now.meter.is_some() {
            let names: Vec<_> = gpus.iter().map(|(device, _)| job_map::name(device)).collect();
            job_map::update(config, Some(id), names);
            self.is_mapped = true;
        }
        self.checkpoints_seen = now.checkpoints;
        self.due = Instant::now() + (self.born.elapsed() / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.is_wanted = self.writes_series || !self.is_mapped;
        let Some(folder) = &config.textfile_dir else { return };
        count_faults(config, state, now.usage);
        let job_age = state.age().unwrap_or_default();
        let is_fresh = now.meter.is_some_and(|it| job_age.saturating_sub(it.age()) <= FRESH_FOR);
        gpus.retain(|_| is_fresh);
        let series = JobSeries {
            env: &state.job.env,
            usage: now.usage,
            gpus,
            census: now.census,
            now_secs: state.clock.now().secs(),
        };
        series.publish(folder.clone());
    }
}

pub struct Reading<'a> {
    pub checkpoints: u64,
    pub usage: &'a NodeUsage,
    pub meter: Option<&'a Meter>,
    pub census: Option<Census>,
}

/// Call it once the job's folder is gone.
pub fn finish(config: &Config, state: &mut State, usage: &NodeUsage) {
    job_map::update(config, None, Vec::new());
    if let Some(folder) = &config.textfile_dir {
        let file = export::job_file(folder, state.job.id());
        export::in_background(|| drop(std::fs::remove_file(file)));
        count_faults(config, state, usage);
        if usage.node.reasons.contains(&Reason::DriverHung) {
            health::update(config, |it| it.late_epilogs += 1);
        }
    }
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
        health::update(config, |it| new.into_iter().for_each(|(key, n)| it.add_fault(key, n)));
        state.exported_faults = counts.into_iter().collect();
    }
}
