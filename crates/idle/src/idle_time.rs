//! How long a job counts as idle, and whether it may be cancelled for that.

use gpuacct_config::Terms;
use gpuacct_protocol::idle::Pulse;
use gpuacct_record::{OpenStall, Spared};

/// Blips that take this much of a stall may be real work, if the host is busy too.
const LIGHT_WORK_PERMILLE: u64 = 10;
const ROUNDING_PERMILLE: u64 = 1;

#[derive(Clone, Copy, Debug)]
pub struct IdleTime {
    /// For how long no GPU has worked.
    pub stopped_ms: u64,
    /// For how long the GPUs have been idle, or hung if they are.
    pub ms: u64,
    /// The part of that which counts against the job, after any grace for loading data.
    pub counted_ms: u64,
    pub is_hang: bool,
    /// Kernels have run in that time.
    pub has_blips: bool,
    pub spared: Option<Spared>,
}

impl IdleTime {
    /// Nothing before the last `limit_ms` counts.
    pub fn of(pulse: &Pulse, stall: &OpenStall, terms: &Terms, limit_ms: u64) -> Self {
        let is_hang = stall.is_waiting();
        let rising_ms = pulse.count_ms.filter(|_| !is_hang);
        let progress_ms = pulse.progress_ms.into_iter().chain(rising_ms).min().unwrap_or(u64::MAX);
        // Very light work looks like blips or waiting, and shows itself by its progress.
        let was_busy = stall.blip_permille > 0 || stall.waiting_pct > 0;
        // No node's blips are work by themselves, but work may go from node to node.
        let is_work = !is_hang && stall.blip_permille > terms.blip_pct * 10 + ROUNDING_PERMILLE;
        let stopped_ms = match (is_work, was_busy) {
            (true, _) => stall.no_kernel_ms.unwrap_or(0),
            (false, true) => stall.stopped_ms.min(progress_ms.max(stall.no_kernel_ms.unwrap_or(0))),
            (false, false) => stall.stopped_ms,
        };
        let stopped_ms = stopped_ms.min(limit_ms);
        let with_blips_ms = if is_hang { stopped_ms } else { stall.idle_ms.min(stopped_ms) };
        // A process that waits for its peers keeps a core busy.
        let quiet_ms = pulse.quiet.map_or(u64::MAX, |quiet| {
            if is_hang { quiet.io_ms } else { quiet.io_ms.min(quiet.cpu_ms) }
        });
        let quiet_ms = quiet_ms.min(progress_ms);
        let counted =
            |ms: u64| ms.min(quiet_ms).max(ms.saturating_sub(terms.loading_grace_secs * 1000));
        let is_long = |ms: u64| counted(ms.min(with_blips_ms)) >= terms.warn_secs * 1000;

        let no_kernel_ms = stall.no_kernel_ms.unwrap_or(u64::MAX);
        let certain_ms = stall.surely_idle_ms();
        let needs_certainty = !is_hang && !terms.cancel_blips;
        // Until the certain part is long enough for a warning, the job is warned for the whole.
        let goes_by_certain = needs_certainty && is_long(certain_ms);
        let ms = if goes_by_certain { certain_ms.min(with_blips_ms) } else { with_blips_ms };
        let is_doubtful = needs_certainty && !goes_by_certain;
        let has_blips = !is_hang && no_kernel_ms < ms;
        let is_light_work = stall.blip_permille >= LIGHT_WORK_PERMILLE
            && quiet_ms < terms.warn_secs * 1000
            && !goes_by_certain;
        let reasons = [
            (pulse.has_fault, Spared::Fault),
            (terms.cancel_secs.is_none(), Spared::WarnOnly),
            (is_hang && !terms.cancel_hung, Spared::Hung),
            (pulse.quiet.is_none(), Spared::HostUnmeasured),
            (pulse.is_blocked, Spared::Blocked),
            (is_light_work, Spared::LightWork),
            (is_doubtful && !is_long(no_kernel_ms), Spared::Blips),
            (is_doubtful, Spared::Sampled),
        ];
        Self {
            stopped_ms,
            ms,
            counted_ms: counted(ms),
            is_hang,
            has_blips,
            spared: reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason)),
        }
    }
}
