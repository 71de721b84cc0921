//! Tells figures that no job can have. A comment may have been damaged, mistyped or forged.

use crate::{Job, PowerMeter, Record, Run, Source};

const MAX_GPUS: u64 = 1 << 24;
const MAX_SECS: u64 = 10 * 366 * 86_400;
const MAX_BYTES_OF_A_GPU: u64 = 1 << 44;
/// Nodes of version 1 added up the busy time of a GPU's processes, and no more can share one.
const MAX_PROCESSES_OF_A_GPU: u64 = 256;
/// A process that can't be killed keeps its GPU busy after Slurm has ended the job.
const MAX_OVERRUN_SECS: u64 = 86_400;
/// Measuring runs from prolog to epilog, and a spreadsheet drops the seconds of Slurm's times.
const SLACK_SECS: u64 = 120;
const SLACK_PCT: u64 = 5;

impl Job {
    /// Gives Slurm's energy, unless the job's nodes can't have used that much. Slurm reads the same
    /// meters as gpuacct.
    pub fn plausible_joules(&self) -> Option<u64> {
        let by_times = self.start.zip(self.end).map(|(start, end)| end.abs_diff(start));
        let secs = by_times.max(self.elapsed_secs)?.saturating_add(SLACK_SECS);
        let most = self.nodes?.saturating_mul(secs).saturating_mul(PowerMeter::MAX_NODE_WATTS);
        self.joules.filter(|&joules| joules <= most)
    }
}

impl Run {
    /// Makes those of Slurm's facts unknown that can't be true.
    pub(crate) fn drop_impossible_facts(&mut self) {
        let job = &mut self.job;
        let start = job.start;
        let is_after_start = |start: i64, end: i64| start <= end && end.abs_diff(start) <= MAX_SECS;
        job.end = job.end.filter(|&end| start.is_none_or(|start| is_after_start(start, end)));
        job.elapsed_secs = job.elapsed_secs.filter(|&secs| secs <= MAX_SECS);
        job.gpus = job.gpus.filter(|&gpus| gpus <= MAX_GPUS);
        job.nodes = job.nodes.filter(|&nodes| nodes <= MAX_GPUS);
    }

    /// Whether this job can have left that record.
    pub(crate) fn can_have(&self, record: &Record, source: Source) -> bool {
        let details = &record.gpuacct;
        let gpus = details.gpus.max(self.job.gpus).filter(|&gpus| gpus > 0);
        let most_gpus = gpus.unwrap_or(MAX_GPUS);
        let most_gpu_secs = |secs: Option<u64>| {
            let secs = secs.unwrap_or(MAX_SECS).min(MAX_SECS);
            most_gpus.saturating_mul(secs + secs * SLACK_PCT / 100 + SLACK_SECS)
        };
        let by_slurm = self.elapsed_secs().max(self.job.elapsed_secs);
        let (most_busy, most_allocated) = if source == Source::Gpuacct {
            let own = details.start.zip(details.end).map(|(start, end)| end.abs_diff(start));
            // Slurm's row of a resized job has only the time since the last change.
            let has_shrunk = self.job.nodes.is_some_and(|nodes| nodes < details.nodes);
            let by_slurm = by_slurm.filter(|_| !details.resized && !has_shrunk);
            let latest = by_slurm.map(|secs| secs.saturating_add(MAX_OVERRUN_SECS));
            let most_held =
                most_gpu_secs(by_slurm.max(own.map(|secs| secs.min(latest.unwrap_or(secs)))));
            // Where the held time is sound, the busy time is cut down to it later.
            let is_capped = details.heldsecs.is_some_and(|held| held <= most_held);
            let times = if is_capped { MAX_PROCESSES_OF_A_GPU } else { 1 };
            (most_held.saturating_mul(times), most_gpu_secs(by_slurm.max(own)))
        } else {
            (most_gpu_secs(by_slurm), most_gpu_secs(by_slurm))
        };
        let limits = [
            (gpus, Some(MAX_GPUS)),
            (record.gpusecs, Some(most_busy)),
            (details.allocsecs, Some(most_allocated)),
            (details.heldsecs.max(details.measuredsecs), Some(most_allocated)),
            (record.maxgpusecs, record.gpusecs),
            (record.maxmem, record.summem),
            (record.maxmem.max(record.summem), Some(most_gpus.saturating_mul(MAX_BYTES_OF_A_GPU))),
        ];
        limits
            .into_iter()
            .all(|(figure, most)| figure.zip(most).is_none_or(|(known, most)| known <= most))
    }
}
