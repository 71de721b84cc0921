//! How long a job counts as idle, and whether it may be cancelled for that.

use gpuacct_config::Terms;
use gpuacct_record::{Lull, Pulse, Spared};

/// Blips that take this much of a lull may be real work, if the host is busy too.
const LIGHT_WORK_PERMILLE: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub struct Spell {
    /// For how long no GPU has worked.
    pub stopped_ms: u64,
    /// For how long the GPUs have been idle, or hung if they are.
    pub ms: u64,
    /// The part of that which counts against the job, after any grace for loading data.
    pub counted_ms: u64,
    pub is_hang: bool,
    pub spared: Option<Spared>,
}

impl Spell {
    /// Nothing before the last `limit_ms` counts.
    pub fn of(pulse: &Pulse, lull: &Lull, terms: &Terms, limit_ms: u64) -> Self {
        let progress_ms = pulse.progress_ms.unwrap_or(u64::MAX);
        // Very light work looks like blips or waiting, and shows itself by its progress.
        let was_busy = lull.blip_permille > 0 || lull.waiting_pct > 0;
        let stopped_ms =
            lull.stopped_ms.min(limit_ms).min(if was_busy { progress_ms } else { u64::MAX });
        let is_hang = lull.is_hang();
        let ms = if is_hang { stopped_ms } else { lull.idle_ms.min(stopped_ms) };
        // A process that waits for its peers keeps a core busy.
        let quiet_ms = pulse.quiet.map_or(u64::MAX, |quiet| {
            if is_hang { quiet.io_ms } else { quiet.io_ms.min(quiet.cpu_ms) }
        });
        let quiet_ms = quiet_ms.min(progress_ms);
        let is_light_work =
            lull.blip_permille >= LIGHT_WORK_PERMILLE && quiet_ms < terms.warn_secs * 1000;
        let reasons = [
            (pulse.has_fault, Spared::Fault),
            (terms.cancel_secs.is_none(), Spared::WarnOnly),
            (is_hang && !terms.cancel_hung, Spared::Hung),
            (pulse.quiet.is_none(), Spared::HostUnmeasured),
            (pulse.is_blocked, Spared::Blocked),
            (is_light_work, Spared::LightWork),
        ];
        Self {
            stopped_ms,
            ms,
            counted_ms: ms.min(quiet_ms).max(ms.saturating_sub(terms.loading_grace_secs * 1000)),
            is_hang,
            spared: reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason)),
        }
    }
}
