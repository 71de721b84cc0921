//! Counts a GPU's use from samples, where accounting doesn't cover it.

use gpuacct_record::units::add_known;

use super::unnamed::{EMPTY_BYTES, PROGRAM_BYTES};
use super::{GpuMeter, Interval};
use crate::Sample;
use crate::coverage::length_us;
use crate::presence::{Owner, Presence};

impl GpuMeter {
    /// Memory that is taken on a GPU which only the job may open, and which it found empty, is the
    /// job's.
    pub(super) fn look_for_unnamed(&mut self, sample: &Sample) {
        let is_hiding = !self.unnamed.driver_names_some;
        // An earlier job's memory may be freed only after the start.
        let is_freed =
            |&bytes: &u64| is_hiding && bytes < EMPTY_BYTES && bytes < self.baseline_bytes;
        if let Some(bytes) = sample.used_bytes.filter(is_freed) {
            (self.baseline_bytes, self.began_empty) = (bytes, true);
        }
        let is_alone = !self.shared_now && !self.strangers.is_unnamed;
        let rise = sample.used_bytes.map(|bytes| bytes.saturating_sub(self.baseline_bytes));
        let is_its_own = is_hiding && is_alone && self.began_empty;
        self.unnamed.note(rise.filter(|&bytes| is_its_own && bytes >= PROGRAM_BYTES));
    }

    /// A sample covers the whole GPU, so it is the job's only while no other job is there.
    pub(super) fn count_sample(
        &mut self,
        sample: &Sample,
        before: &Presence,
        interval: &mut Interval,
    ) {
        let shared = self.shared_now;
        let either = || [&self.presence, before].into_iter();
        if let Some(earlier) = self.unnamed.uncounted.take() {
            interval.held.push(earlier.span);
            self.sampled.busy_us = add_known(self.sampled.busy_us, Some(earlier.busy_us));
            self.peak_bytes = self.peak_bytes.max(earlier.peak_bytes);
        }
        let ours_now = self.presence.ours(shared).next().is_some() || self.unnamed.bytes.is_some();
        let ours = ours_now || before.ours(shared).next().is_some() || self.unnamed.was_there;
        // Strangers' work is out of the sample already.
        let has_other_job = !self.strangers.may_come
            && either().any(|presence| presence.any(|present| present.owner == Owner::OtherJob));
        let nobody = !ours && either().all(Presence::is_empty);
        let span_us = length_us(interval.span);
        let busy_us = sample.util_pct.map(|pct| span_us * pct / 100);
        // Work with no process in sight may be short processes between samples, or the last job's
        // lagging figure. So it counts only when two samples in a row are busy.
        let unseen = nobody && busy_us > Some(0) && self.was_busy;
        // It may also be the GPU scrubbing its memory, unless the job is known to use the GPU. A GPU
        // that tells no memory can show that only by having been idle before the job.
        let is_in_use = self.held.covered_ms().is_some()
            || (self.unnamed.began_idle && sample.used_bytes.is_none());
        let others = shared || has_other_job || (unseen && (!is_in_use || self.strangers.were_met));
        self.watched |= sample.running.is_some() || sample.util_pct.is_some();
        self.peak_sampled = true;
        if ours_now || (unseen && !others) {
            interval.held.push(interval.span);
        } else if let Some(us) = busy_us.filter(|&us| us > 0 && ours && !others) {
            // The process has ended since the last sample, and held the GPU while it was busy.
            interval.held.push((interval.span.0, interval.span.0 + us as i64));
        }
        let sampled = &mut self.sampled;
        match busy_us {
            None if ours || sample.running.is_none() => sampled.blind_us += span_us,
            None => {}
            Some(_) if !ours && !unseen => {}
            Some(_) if others => {
                sampled.unattributed_us = add_known(sampled.unattributed_us, busy_us)
            }
            Some(_) => sampled.busy_us = add_known(sampled.busy_us, busy_us),
        }
    }
}
