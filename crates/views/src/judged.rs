//! A run with what every view wants to know of it.

use std::collections::BTreeSet;

use gpuacct_advice::{Cost, Verdict};
use gpuacct_config::Config;
use gpuacct_record::{GpuTime, Period, Record, Run, Status};
use gpuacct_slurm::hostlist;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::calendar;
use crate::calendar::Unit;

/// These are the record's statuses, and one for jobs that have no record.
pub const STATUSES: [&str; 5] = ["used", "unused", "unknown", "not_measured", "no_gpu"];
pub const UNKNOWN: &str = "(unknown)";
pub const NONE: &str = "(none)";

#[derive(Clone)]
pub struct Judged {
    pub run: Run,
    pub verdict: Verdict,
    pub time: GpuTime,
    pub cost: Cost,
    /// The record as it was stored, where the caller has kept that.
    pub stored: Option<Record>,
    /// If this is set, the views count only the job's time in that period. The other fields stay
    /// those of the whole job.
    pub cut: Option<Period>,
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
            cut: None,
            run,
        }
    }

    /// Gives the time in which the job ran. A job of no length gets a second, so that it lies in
    /// one period.
    pub fn span(&self) -> Option<Period> {
        let (job, details) = (&self.run.job, &self.run.record.gpuacct);
        let secs = self.run.elapsed_secs().filter(|_| self.run.has_started())?;
        let start = job.start.or(details.start).or_else(|| job.end?.checked_sub_unsigned(secs))?;
        Some(Period { start, end: start.checked_add_unsigned(secs.max(1))? })
    }

    /// Gives the part of the span that counts.
    pub(crate) fn counted_span(&self) -> Option<Period> {
        self.cut.map_or(self.span(), |cut| self.span()?.overlap(cut))
    }

    /// Gives the share of the job that counts. A job whose times are unknown counts whole.
    pub fn share(&self) -> f64 {
        let Some(span) = self.cut.and_then(|_| self.span()) else { return 1.0 };
        self.counted_span().map_or(0.0, |part| part.secs() as f64 / span.secs() as f64)
    }

    /// Gives the part of the job's seconds, or GPU-seconds, that counts.
    pub(crate) fn counted(&self, secs: u64) -> u64 {
        (secs as f64 * self.share()).round() as u64
    }

    /// Lists each day or month of the time that counts, with its share of the whole job.
    pub(crate) fn shares_by(&self, unit: Unit, zone: &TimeZone) -> Option<Vec<(Date, f64)>> {
        let (whole, pieces) =
            (self.span()?.secs() as f64, calendar::pieces(self.counted_span()?, unit, zone)?);
        Some(pieces.into_iter().map(|(day, secs)| (day, secs as f64 / whole)).collect())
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
        matches!(self.run.record.gpuacct.status, Status::Used | Status::Unused)
            || self.gpus() > Some(0)
    }

    /// The record lacks the GPUs of nodes that did not report, and Slurm may count none.
    pub fn gpus(&self) -> Option<u64> {
        self.run.record.gpuacct.gpus.max(self.run.job.gpus)
    }

    /// Names the GPUs' model. Several models are joined with `+`, so that no job counts twice.
    pub fn model(&self) -> Option<String> {
        let gpus = self.run.record.gpuacct.each_gpu();
        joined(gpus.filter_map(|(_, gpu)| gpu.model.as_deref())).or(self.run.job.gpu_type.clone())
    }

    pub fn program(&self) -> Option<String> {
        let details = &self.run.record.gpuacct;
        let programs = details.per_node.iter().flat_map(|node| &node.programs);
        let none = || (details.status == Status::Unused).then(|| NONE.to_owned());
        joined(programs.map(String::as_str)).or_else(none)
    }

    /// Gives the most telling name for what the job ran.
    pub fn software(&self) -> Option<String> {
        let software = &self.run.record.gpuacct.software;
        let names = [&software.applications, &software.frameworks]
            .map(|names| joined(names.iter().map(String::as_str)));
        names.into_iter().flatten().next().or_else(|| self.program().filter(|name| name != NONE))
    }

    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.run.record.gpuacct.labels.iter().map(|(name, value)| {
            if value.is_empty() { name.clone() } else { format!("{name}={value}") }
        })
    }

    /// Slurm's list, and any others that the record names, as it does for a job that shrank.
    pub fn nodes(&self) -> BTreeSet<String> {
        let listed = hostlist::of(&self.run.job).ok();
        let reported = self.run.record.gpuacct.per_node.iter().map(|node| node.name.clone());
        listed.into_iter().flatten().chain(reported).collect()
    }
}

pub(crate) fn joined<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: Vec<_> = names.collect::<BTreeSet<_>>().into_iter().collect();
    (!names.is_empty()).then(|| names.join("+"))
}
