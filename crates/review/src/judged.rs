//! A run with what every view wants to know of it.

use std::collections::BTreeSet;

use gpuacct_config::Config;
use gpuacct_record::{Record, Run, Status, hostlist};
use gpuacct_report::{Cost, GpuTime, Verdict};

/// These are the record's statuses, and one for jobs that have no record.
pub const STATUSES: [&str; 5] = ["used", "unused", "unknown", "not_measured", "no_gpu"];
pub const UNKNOWN: &str = "(unknown)";
pub const NONE: &str = "(none)";

pub struct Judged {
    pub run: Run,
    pub verdict: Verdict,
    pub time: GpuTime,
    pub cost: Cost,
    /// The record as it was stored, where the caller has kept that.
    pub stored: Option<Record>,
    pub qos: Option<String>,
}

impl Judged {
    /// The record is corrected first, in case an earlier release stored it.
    pub fn new(mut run: Run, config: &Config) -> Self {
        run.correct();
        Self {
            verdict: Verdict::of(&run, &config.advice),
            time: if run.may_have_gpus() { GpuTime::of(&run) } else { GpuTime::default() },
            cost: Cost::of(&run, &config.rates),
            stored: None,
            qos: None,
            run,
        }
    }

    pub fn status(&self) -> &'static str {
        match self.run.record.gpuacct.status {
            _ if !self.run.has_record() => "not_measured",
            Status::Used => "used",
            Status::Unused => "unused",
            Status::Unknown => "unknown",
            Status::NoGpu => "no_gpu",
        }
    }

    /// Whether the record or Slurm says that the job had GPUs.
    pub(crate) fn is_known_to_have_gpus(&self) -> bool {
        let details = &self.run.record.gpuacct;
        matches!(details.status, Status::Used | Status::Unused)
            || details.gpus.max(self.run.booking.gpus) > Some(0)
    }

    /// Names the GPUs' model. Several models are joined with `+`, so that no job counts twice.
    pub fn model(&self) -> Option<String> {
        let gpus = self.run.record.gpuacct.each_gpu();
        joined(gpus.filter_map(|(_, gpu)| gpu.model.as_deref())).or(self
            .run
            .booking
            .gpu_type
            .clone())
    }

    pub fn program(&self) -> Option<String> {
        let details = &self.run.record.gpuacct;
        let programs = details.per_node.iter().flat_map(|node| &node.programs);
        let none = || (details.status == Status::Unused).then(|| NONE.to_owned());
        joined(programs.map(String::as_str)).or_else(none)
    }

    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.run.record.gpuacct.labels.iter().map(|(name, value)| {
            if value.is_empty() { name.clone() } else { format!("{name}={value}") }
        })
    }

    /// Slurm's list, and any others that the record names, as it does for a job that shrank.
    pub fn nodes(&self) -> BTreeSet<String> {
        let listed =
            self.run.booking.node_list.as_deref().and_then(|list| hostlist::expand(list).ok());
        let reported = self.run.record.gpuacct.per_node.iter().map(|node| node.name.clone());
        listed.into_iter().flatten().chain(reported).collect()
    }
}

fn joined<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: Vec<_> = names.collect::<BTreeSet<_>>().into_iter().collect();
    (!names.is_empty()).then(|| names.join("+"))
}
