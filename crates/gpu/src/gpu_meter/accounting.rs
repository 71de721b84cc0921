//! Counts a GPU's use from the driver's record of each process, for as long as that can be trusted.

use gpuacct_os::clock::Now;
use gpuacct_record::Reason;

use super::unnamed::Unnamed;
use super::{GpuMeter, Interval};
use crate::coverage::length_us;
use crate::ledger::Context;
use crate::presence::Presence;
use crate::{Buffer, Driver, Error, Sample, Start, Surroundings};

/// How long accounting may disagree with the samples. Samples lag by up to a second.
pub const MAX_DISAGREEMENT_US: u64 = 2_500_000;

impl GpuMeter {
    /// Returns the buffer and whether the mode was on already, or else the reason why there is no
    /// accounting.
    pub(super) fn start_accounting(
        &self,
        start: &Start,
        driver: &mut dyn Driver,
    ) -> Result<(Buffer, bool), Reason> {
        let reason = |error| match error {
            Error::Unsupported => Reason::AccountingUnsupported,
            Error::NotPermitted => Reason::AccountingOff,
            _ => Reason::AccountingFailed,
        };
        if self.device.is_mig() {
            return Err(Reason::AccountingUnsupported);
        }
        let was_on = driver.accounting_is_on(&self.device.uuid).map_err(reason)?;
        match (was_on, start.may_change_mode) {
            (true, _) => {}
            (false, true) => driver.turn_accounting_on(&self.device.uuid).map_err(reason)?,
            (false, false) => return Err(Reason::AccountingOff),
        }
        Ok((driver.accounting(&self.device.uuid).map_err(reason)?, was_on))
    }

    /// Counts the interval by accounting. Returns false if accounting doesn't cover it.
    pub(super) fn account(
        &mut self,
        buffer: Result<Buffer, Error>,
        sample: &Sample,
        before: &Presence,
        now: Now,
        surroundings: &mut dyn Surroundings,
        interval: &mut Interval,
    ) -> bool {
        let (buffer, ledger) = match (buffer, &mut self.ledger) {
            (Ok(buffer), Some(ledger)) => (buffer, ledger),
            (Err(Error::Unsupported), _) => return self.stop_accounting(Reason::AccountingLost),
            _ => return self.stop_accounting(Reason::AccountingFailed),
        };
        let shared = self.shared_now || self.strangers.were_met;
        let context = Context { now, shared, before, present: &self.presence };
        let drained = ledger.drain(&buffer, &context, surroundings);
        if drained.exits > 0 {
            self.unnamed = Unnamed { driver_names_some: true, ..Unnamed::default() };
        }
        let ours = || self.presence.ours(self.shared_now);
        let behind_old_record = ours().any(|(pid, _)| buffer.listed_twice.contains(&pid));
        let untracked = ours().next().is_some() && !ledger.has_live_of_job() && !behind_old_record;
        let is_in_use = sample.util_pct > Some(0) || self.unnamed.bytes.is_some();
        let unexplained = is_in_use && !ledger.has_live() && self.presence.is_empty();
        let left_no_record = self.unnamed.uncounted.is_some() && self.unnamed.bytes.is_none();
        // Short processes can all end while their records are read, but those show that it works.
        self.disagreement_us = if (untracked || unexplained) && drained.exits == 0 {
            self.disagreement_us + length_us(interval.span)
        } else {
            0
        };
        // An MPS client is never tracked, so there is nothing to wait for.
        let hidden = (untracked && ours().any(|(_, present)| present.mps_client))
            || left_no_record
            || self.disagreement_us > MAX_DISAGREEMENT_US;
        if behind_old_record {
            // This process's record appears only when it ends. Busy time is capped by held time, so
            // the process counts from the earliest moment at which it may have begun.
            interval.held.push(interval.span);
        }
        self.watched = true;
        self.has_hole &= self.reasons.contains(&Reason::LateStart);
        self.peak_bytes = self.peak_bytes.max(drained.peak_bytes);
        self.peak_sampled |= drained.peak_missing;
        interval.held.extend(drained.held);
        interval.busy = drained.bursts;
        interval.exits = drained.exits;
        interval.shares = drained.shares;
        interval.new_pids.extend(drained.new_pids);
        for reason in drained.reasons {
            self.reasons.insert(reason);
            self.sampling |= matches!(reason, Reason::AccountingHidden | Reason::AccountingFailed);
        }
        !hidden || self.stop_accounting(Reason::AccountingHidden)
    }

    fn stop_accounting(&mut self, reason: Reason) -> bool {
        self.fall_back(reason);
        false
    }

    pub(super) fn fall_back(&mut self, reason: Reason) {
        self.sampling = true;
        self.reasons.insert(reason);
    }
}
