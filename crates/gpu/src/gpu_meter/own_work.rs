//! Sets other people's work apart, on a GPU that anybody may use.
//!
//! A desktop is on its GPU all the time and does next to nothing, so a stranger's mere presence
//! must not spoil the figures. The driver's utilisation by process says whose the work is.

use super::GpuMeter;
use super::strangers::SLIGHT_PCT;
use super::unnamed::{EMPTY_BYTES, PROGRAM_BYTES};
use crate::coverage::length_us;
use crate::presence::{Owner, Presence, Present};
use crate::{Driver, Error, Sample, Surroundings};

/// The driver samples at least once a second, so this much of the past has a sample in it.
const LOOK_BACK_US: i64 = 2_000_000;

fn is_strange(present: &Present) -> bool {
    matches!(present.owner, Owner::OtherJob | Owner::Inherited)
}

impl GpuMeter {
    /// Whether others work on it, and the job has surely left it to them.
    pub fn is_left_to_strangers(&self) -> bool {
        self.strangers.took_much() && !self.was_opened() && !self.ever_shared && !self.lost
    }

    /// Leaves only the job's own work in the sample. Returns false if that can't be told.
    pub(super) fn set_strangers_apart(
        &mut self,
        sample: &mut Sample,
        before: &Presence,
        span: (i64, i64),
        driver: &mut dyn Driver,
        surroundings: &mut dyn Surroundings,
    ) -> bool {
        self.strangers.is_unnamed = self.has_unnamed_stranger(sample, surroundings);
        self.strangers.were_met |= self.presence.has_newcomer(before, is_strange);
        self.strangers.are_working = false;
        self.strangers.all_us += length_us(span);
        let any = |test: fn(&Present) -> bool| self.presence.any(test) || before.any(test);
        if !(any(is_strange) || self.strangers.is_unnamed) || sample.util_pct == Some(0) {
            return true;
        }
        let is_here = any(|present| !is_strange(present))
            || (self.strangers.is_unnamed && surroundings.holds_a_gpu() != Some(false));
        // An MPS server is a stranger that does its clients' work.
        if any(|present| present.mps_client && !is_strange(present)) {
            return !any(|present| present.mps_client && is_strange(present));
        }
        let Some(all_pct) = sample.util_pct else { return !is_here };
        let own_pct = match is_here.then(|| self.own_part(before, span.1, driver, surroundings)) {
            None => Some(0),
            Some(Ok((_, 0))) => Some(all_pct).filter(|&pct| pct <= SLIGHT_PCT),
            Some(Ok((own, all))) => Some((all_pct * own + all / 2) / all),
            Some(Err(_)) => return false,
        };
        let their_pct = own_pct.map_or(0, |pct| all_pct - pct);
        self.strangers.busy_us += length_us(span) * their_pct / 100;
        self.strangers.are_working = their_pct > SLIGHT_PCT;
        self.strangers.were_met |= self.strangers.are_working;
        sample.util_pct = own_pct;
        if self.strangers.are_working {
            (sample.mem_busy_pct, sample.power_mw) = (None, None);
        }
        true
    }

    /// Such a one was there before the job, or took memory while the job had no GPU open.
    fn has_unnamed_stranger(&self, sample: &Sample, surroundings: &mut dyn Surroundings) -> bool {
        let least =
            if self.began_empty { self.baseline_bytes + PROGRAM_BYTES } else { EMPTY_BYTES };
        let is_in_use = !self.unnamed.driver_names_some && sample.used_bytes >= Some(least);
        is_in_use
            && self.unnamed.bytes.is_none()
            && (self.strangers.is_unnamed
                || !self.began_empty
                || surroundings.holds_a_gpu() == Some(false))
    }

    /// Adds up the recent utilisation of the job's processes, and that of all.
    fn own_part(
        &self,
        before: &Presence,
        now_us: i64,
        driver: &mut dyn Driver,
        surroundings: &mut dyn Surroundings,
    ) -> Result<(u64, u64), Error> {
        if self.strangers.is_unnamed {
            return Err(Error::Unsupported);
        }
        let since_us = (now_us + surroundings.now().skew_us - LOOK_BACK_US).unsigned_abs();
        let (mut own, mut all) = (0, 0);
        for (pid, pct) in driver.busy_by_process(&self.device.uuid, since_us)? {
            let is_own = match self.presence.get(pid).or(before.get(pid)) {
                Some(present) => !is_strange(present),
                None => surroundings.belongs_to_job(pid) == Some(true),
            };
            (own, all) = (own + if is_own { pct } else { 0 }, all + pct);
        }
        Ok((own, all))
    }
}
