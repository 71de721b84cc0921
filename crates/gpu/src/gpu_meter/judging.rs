//! Says what a GPU did in one interval, and for which of the job's processes.

use super::{GpuMeter, Interval};
use crate::coverage::length_us;
use crate::load::Load;
use crate::steps::Share;
use crate::work::Doing;
use crate::{Sample, WaitingRule};

/// This stands for the processes that the driver doesn't name.
const NO_PID: u32 = 0;

impl GpuMeter {
    /// Power and memory activity are those of the whole GPU, so they say nothing of a part of it.
    pub(super) fn judge(&mut self, rule: &WaitingRule, sample: &Sample, interval: &mut Interval) {
        let by_sample = if self.shared_now || self.device.is_mig() {
            Doing::Unknown
        } else {
            self.work.judge(rule, sample, &self.latest.pipes)
        };
        let span_us = length_us(interval.span);
        self.work.add(by_sample, sample, span_us);
        let is_held = interval
            .held
            .iter()
            .any(|&(from, to)| from <= interval.span.0 && to >= interval.span.1);
        self.work.note_power(by_sample, sample, is_held, span_us);
        // A short process may have come and gone between two samples.
        let had_burst =
            by_sample == Doing::Nothing && interval.shares.iter().any(|share| share.busy_us > 0);
        interval.doing = if had_burst { Doing::Unknown } else { by_sample };
        let is_empty =
            sample.running.as_ref().is_some_and(Vec::is_empty) && self.unnamed.bytes.is_none();
        interval.load = match sample.util_pct {
            _ if self.shared_now => Load::Unknown,
            Some(pct) if by_sample == Doing::Waiting => Load::Waiting(pct),
            Some(pct) if pct > 0 || had_burst => Load::Working(pct),
            Some(_) if self.sampling && !is_empty => Load::Open,
            Some(_) if interval.exits > 0 || !interval.new_pids.is_empty() => Load::Visited,
            Some(_) => Load::Idle,
            None if is_empty => Load::Idle,
            None => Load::Unknown,
        };
        let named = self.presence.ours(self.shared_now).map(|(pid, present)| (pid, present.bytes));
        let mut ours: Vec<_> = named.collect();
        interval.pids = ours.iter().map(|&(pid, _)| pid).collect();
        ours.extend(self.unnamed.bytes.map(|bytes| (NO_PID, Some(bytes))));
        let is_sampled = (self.sampling || self.unnamed.bytes.is_some()) && !self.shared_now;
        let busy_us = span_us * sample.util_pct.unwrap_or(0) / 100 / ours.len().max(1) as u64;
        interval.shares.extend(ours.iter().map(|&(pid, peak_bytes)| Share {
            pid,
            busy_us: if is_sampled { busy_us } else { 0 },
            waiting_us: if by_sample == Doing::Waiting { busy_us } else { 0 },
            peak_bytes,
            now_on_gpu: Some(self.device.index),
        }));
    }
}
