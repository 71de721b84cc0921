//! What to do next about one job. A cancelled job can't be brought back, so every doubt means wait.

use gpuacct_config::Terms;
use gpuacct_protocol::idle::Pulse;
use gpuacct_record::Spared;
use gpuacct_scan::comment::{IdleOptions, Signal, Snooze};

use crate::idle_time::IdleTime;

const RECOUNT_MS: u64 = 30_000;

/// A GPU that is busy at the moment of the end gets this long to show whether it works.
const BLIP_WAIT_MS: u64 = 2000;
/// While slurmctld is silent, nobody can snooze. Users get this long for it afterwards.
const AFTER_OUTAGE_MS: u64 = 300_000;

/// All that is known of the whole job at one moment.
pub struct Situation<'a> {
    pub terms: &'a Terms,
    pub pulse: &'a Pulse,
    pub options: &'a IdleOptions,
    /// The time, by a clock that is never stepped.
    pub now_ms: i64,
    /// The time in epoch seconds, which only a snooze is compared with.
    pub wall_secs: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warning {
    pub idle_secs: u64,
    pub is_hang: bool,
    pub has_blips: bool,
    /// In how many seconds the job will end, or why it won't.
    pub end: Result<u64, Spared>,
    pub signal: Option<Signal>,
    /// For how much longer snoozes can put the next warning off.
    pub snooze_left_secs: u64,
    snooze: Option<Snooze>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Look again after that many milliseconds.
    Wait(u64, Option<Spared>),
    Warn(Warning),
    /// So many GPUs are unused while the others work.
    WarnOfUnused(u64),
    Signal {
        signal: Signal,
        idle_secs: u64,
    },
    Cancel {
        idle_secs: u64,
        is_hang: bool,
    },
}

/// What has been done about the job's present stall.
#[derive(Clone, Debug, Default)]
pub struct Episode {
    warned_ms: Option<i64>,
    threat: Option<Threat>,
    /// The site's cap counts from the stall's first snooze or threat.
    overdue_since_ms: Option<i64>,
    /// When the time after the signal is up.
    signal_ends_ms: Option<i64>,
    /// Time before this doesn't count, since the job may have been suspended.
    counts_from_ms: Option<i64>,
    saw_unused: bool,
    has_warned_of_unused: bool,
}

/// A warning that has said when the job will end.
#[derive(Clone, Copy, Debug)]
struct Threat {
    due_ms: i64,
    notice_ms: u64,
    warning: Warning,
}

impl Episode {
    pub fn next(&mut self, situation: &Situation) -> Step {
        let &Situation { terms, pulse, options, now_ms, .. } = situation;
        let warn_ms = terms.warn_secs * 1000;
        let limit_ms = self.counts_from_ms.map_or(u64::MAX, |from| now_ms.abs_diff(from));
        let stall = pulse.stall.filter(|_| pulse.gpus > 0);
        let Some((stall, idle)) =
            stall.map(|stall| (stall, IdleTime::of(pulse, &stall, terms, limit_ms)))
        else {
            self.forget();
            return Step::Wait(warn_ms, None);
        };
        let is_of_earlier_stall = |at: &i64| idle.stopped_ms < now_ms.abs_diff(*at);
        self.overdue_since_ms.take_if(|at| is_of_earlier_stall(at));
        // A snooze voids the warning that offered it, even if it has run out unseen.
        let was_snoozed = self.threat.is_some_and(|Threat { warning, .. }| {
            let is_new = ![None, Some(Snooze::For(0)), warning.snooze].contains(&options.snooze);
            is_new && warning.snooze_left_secs > 0
        });
        if was_snoozed || self.warned_ms.as_ref().is_some_and(is_of_earlier_stall) {
            self.forget();
        }
        // A kernel that didn't end the stall still voids the threat that was made before it.
        if self.warned_ms.is_some_and(|at| !idle.is_hang && idle.ms < now_ms.abs_diff(at)) {
            self.withdraw_threat();
        }
        let overdue_ms = self.overdue_since_ms.map_or(0, |since| now_ms.abs_diff(since));
        // The checkpoint that a signal asks for is no reason for more grace.
        let counted_ms = if self.signal_ends_ms.is_some() { idle.ms } else { idle.counted_ms };
        let snoozed_ms = situation.snoozed_ms(overdue_ms);
        if counted_ms < warn_ms {
            self.withdraw_threat();
            let has_unused = terms.warn_unused_gpus
                && (1..pulse.gpus).contains(&pulse.unused_gpus)
                && limit_ms >= warn_ms
                && !pulse.has_fault;
            let is_news = has_unused && snoozed_ms == 0 && !self.has_warned_of_unused;
            // GPUs that fell idle together pass the limit moments apart, so they are counted twice.
            let was_seen = std::mem::replace(&mut self.saw_unused, is_news);
            return match (is_news, was_seen) {
                (true, true) => Step::WarnOfUnused(pulse.unused_gpus),
                (true, false) => Step::Wait((warn_ms - counted_ms).min(RECOUNT_MS), None),
                (false, _) => Step::Wait(warn_ms - counted_ms, None),
            };
        }
        if snoozed_ms > 0 {
            self.forget();
            self.overdue_since_ms.get_or_insert(now_ms);
            return Step::Wait(snoozed_ms.min(warn_ms), Some(Spared::Snoozed));
        }
        let (idle_secs, is_hang, signal) =
            (idle.ms / 1000, idle.is_hang, options.signal_under(terms));
        let (snooze, snooze_left_secs) =
            (options.snooze, terms.max_snooze_secs.saturating_sub(overdue_ms / 1000));
        let has_blips = idle.has_blips;
        let warning = |end| {
            Step::Warn(Warning {
                idle_secs,
                is_hang,
                has_blips,
                end,
                signal,
                snooze_left_secs,
                snooze,
            })
        };
        let Some(cancel_secs) = terms.cancel_secs.filter(|_| idle.spared.is_none()) else {
            self.withdraw_threat();
            let spared = idle.spared.unwrap_or(Spared::WarnOnly);
            return if self.warned_ms.is_none() {
                warning(Err(spared))
            } else {
                Step::Wait(warn_ms, Some(spared))
            };
        };
        let Some(Threat { due_ms, .. }) = self.threat else {
            return warning(Ok(cancel_secs - terms.warn_secs));
        };
        let until = |at_ms: i64| at_ms.saturating_sub(now_ms).max(0) as u64;
        let left_ms = until(due_ms.max(self.signal_ends_ms.unwrap_or(due_ms)))
            .max((cancel_secs * 1000).saturating_sub(counted_ms))
            .max(if stall.is_in_blip { BLIP_WAIT_MS } else { 0 });
        match signal.filter(|_| self.signal_ends_ms.is_none()) {
            _ if left_ms > 0 => Step::Wait(left_ms, None),
            Some(signal) => Step::Signal { signal, idle_secs },
            None => Step::Cancel { idle_secs, is_hang },
        }
    }

    /// Call this only once the warning has been delivered.
    pub fn note_warning(&mut self, warning: &Warning, now_ms: i64) {
        self.warned_ms = Some(now_ms);
        self.threat = warning.end.ok().map(|secs| {
            self.overdue_since_ms.get_or_insert(now_ms);
            Threat {
                due_ms: now_ms + secs as i64 * 1000,
                notice_ms: secs * 1000,
                warning: *warning,
            }
        });
    }

    pub fn note_warning_of_unused(&mut self) {
        self.has_warned_of_unused = true;
    }

    pub fn note_signal(&mut self, signal: &Signal, now_ms: i64) {
        self.signal_ends_ms = Some(now_ms + signal.secs as i64 * 1000);
    }

    /// The job is suspended, or has been since the last look.
    pub fn note_suspension(&mut self, now_ms: i64) {
        self.forget();
        self.counts_from_ms = Some(now_ms);
    }

    pub fn note_outage(&mut self, now_ms: i64) {
        if let Some(Threat { due_ms, notice_ms, .. }) = &mut self.threat {
            *due_ms = (*due_ms).max(now_ms + AFTER_OUTAGE_MS.min(*notice_ms) as i64);
        }
    }

    /// Shortens a pause so that an outage in the last minutes before the job's end is noticed.
    pub fn watchful(&self, pause_ms: u64) -> u64 {
        match pause_ms.checked_sub(AFTER_OUTAGE_MS) {
            _ if self.threat.is_none() => pause_ms,
            Some(until_then @ 1..) => until_then,
            _ => pause_ms.min(AFTER_OUTAGE_MS / 5),
        }
    }

    /// Whether a warning that the job will end still holds.
    pub fn has_threat(&self) -> bool {
        self.threat.is_some()
    }

    /// Whether the job has had its signal, and is waiting for its end.
    pub fn has_signalled(&self) -> bool {
        self.signal_ends_ms.is_some()
    }

    /// Says when the site's cap on snoozes is reached, if it has begun to count.
    pub fn snoozes_end_ms(&self, terms: &Terms) -> Option<i64> {
        Some(self.overdue_since_ms?.saturating_add_unsigned(terms.max_snooze_secs * 1000))
    }

    pub fn may_warn_of_unused(&self) -> bool {
        !self.has_warned_of_unused
    }

    /// The job then needs a new warning, with its full notice, before it can be cancelled.
    fn withdraw_threat(&mut self) {
        (self.threat, self.signal_ends_ms) = (None, None);
    }

    pub fn forget(&mut self) {
        self.withdraw_threat();
        self.warned_ms = None;
    }
}

impl Situation<'_> {
    /// Says for how much longer a snooze holds, for a job that has been overdue for that long.
    fn snoozed_ms(&self, overdue_ms: u64) -> u64 {
        let put_off_by =
            |secs: u64| (secs.min(self.terms.max_snooze_secs) * 1000).saturating_sub(overdue_ms);
        match self.options.snooze {
            None => 0,
            Some(Snooze::For(secs)) => put_off_by(secs),
            Some(Snooze::Until(end)) => {
                let left_secs = end.saturating_sub(self.wall_secs).max(0) as u64;
                put_off_by(u64::MAX).min(left_secs.saturating_mul(1000))
            }
        }
    }
}
