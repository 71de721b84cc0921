//! The node's own series, which outlast any job: faults, and how gpuacct itself fares.

use std::io;
use std::path::Path;

use gpuacct_advice::metrics::{FAULT_LABELS, FaultKey, Labels, Metrics};
use gpuacct_config::Config;
use gpuacct_delivery::spool::Spool;
use gpuacct_os::clock::Clock;
use gpuacct_os::{files, log, paths};
use serde::{Deserialize, Serialize};

use crate::job_file;
use crate::writer::in_background;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub failed_deliveries: u64,
    pub late_prologs: u64,
    pub late_epilogs: u64,
    /// Each kind of fault, with its count and the time at which the last one was noted.
    faults: Vec<(FaultKey, u64, i64)>,
}

impl Health {
    pub fn add_fault(&mut self, key: FaultKey, count: u64) {
        let same = self.faults.extract_if(.., |(known, ..)| *known == key);
        let earlier: u64 = same.map(|(_, count, _)| count).sum();
        self.faults.push((key, earlier.saturating_add(count), Clock::start().now().secs()));
    }

    fn metrics(&self, waiting: u64) -> Metrics {
        let mut metrics = Metrics::default();
        metrics.add("gpuacct_spool_records", &Vec::new(), Some(waiting));
        metrics.add("gpuacct_failed_deliveries_total", &Vec::new(), Some(self.failed_deliveries));
        for (hook, late) in [("prolog", self.late_prologs), ("epilog", self.late_epilogs)] {
            metrics.add("gpuacct_deadlines_missed_total", &vec![("hook", hook.into())], Some(late));
        }
        for (key, count, time) in &self.faults {
            let labels: Labels = FAULT_LABELS.into_iter().zip(key.clone()).collect();
            metrics.add("gpuacct_faults_total", &labels, Some(*count));
            metrics.add("gpuacct_last_fault_timestamp_seconds", &labels, (*time).try_into().ok());
        }
        metrics
    }
}

/// Changes the counts, writes the node's series anew, and clears away those of dead jobs.
pub fn update(config: &Config, change: impl FnOnce(&mut Health) + Send + 'static) {
    let Some(folder) = config.textfile_dir.clone() else { return };
    let spool = Spool::of_node(config);
    in_background(move || {
        job_file::sweep(&folder);
        if let Err(error) = update_in(&folder, &spool, change) {
            log::warn(format_args!("can't write metrics to {}: {error}", folder.display()));
        }
    });
}

pub fn refresh(config: &Config) {
    update(config, |_| {});
}

fn update_in(folder: &Path, spool: &Spool, change: impl FnOnce(&mut Health)) -> io::Result<()> {
    files::edit(&paths::in_run("health"), |stored| {
        let mut health: Health = serde_json::from_str(stored).unwrap_or_default();
        change(&mut health);
        let metrics = health.metrics(spool.waiting() as u64);
        let published = files::replace(&folder.join("gpuacct.prom"), metrics.text().as_bytes());
        (serde_json::to_string(&health).ok(), published)
    })?
}
