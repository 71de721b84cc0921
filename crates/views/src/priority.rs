//! Which users have wasted GPU time week after week, and which have mended their ways.

use std::collections::BTreeMap;

use gpuacct_config::PrioritySettings;
use gpuacct_record::Period;

use crate::Judged;

pub const WEEK_SECS: i64 = 7 * 86_400;

/// The GPU-seconds of jobs whose waste is known.
#[derive(Clone, Copy, Default)]
pub struct Week {
    pub wasted: f64,
    measured: f64,
}

impl Week {
    pub fn wasted_pct(&self) -> Option<u64> {
        (self.measured > 0.0).then(|| (self.wasted / self.measured * 100.0) as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    SteadyWaster,
    /// They stay where they are.
    Between,
    Mended,
}

pub struct Priority {
    settings: PrioritySettings,
    now: i64,
    /// For each user and account, the latest week comes first.
    weeks: BTreeMap<(String, String), Vec<Week>>,
}

impl Priority {
    pub fn new(settings: PrioritySettings, now: i64) -> Self {
        Self { settings, now, weeks: BTreeMap::new() }
    }

    pub fn add(&mut self, job: &Judged) {
        let (facts, time) = (&job.run.job, job.time);
        let (Some(span), Some(wasted), Some(measured), Some(account)) =
            (job.span(), time.wasted, time.measured, &facts.account)
        else {
            return;
        };
        // Waiting is told from power and memory activity, which is too thin to cost anybody priority.
        let forgiven = time.waiting.filter(|_| !self.settings.count_waiting).unwrap_or(0);
        let weeks = self.weeks.entry((facts.user.clone(), account.clone())).or_default();
        weeks.resize(self.settings.weeks as usize, Week::default());
        for (ago, week) in (0..).zip(weeks) {
            let end = self.now - ago * WEEK_SECS;
            let Some(part) = span.overlap(Period { start: end - WEEK_SECS, end }) else { continue };
            let share = part.secs() as f64 / span.secs() as f64;
            week.wasted += wasted.saturating_sub(forgiven) as f64 * share;
            week.measured += measured as f64 * share;
        }
    }

    /// Also gives their last week.
    pub fn standing(&self, user: &str, account: &str) -> (Standing, Week) {
        let rule = &self.settings;
        let weeks =
            self.weeks.get(&(user.to_owned(), account.to_owned())).map_or(&[][..], Vec::as_slice);
        let last = weeks.first().copied().unwrap_or_default();
        let is_wasteful = |week: &Week| {
            week.wasted_pct() >= Some(rule.min_wasted_pct)
                && week.wasted >= rule.min_wasted_hours as f64 * 3600.0
        };
        let is_excluded = rule.exclude_users.iter().any(|name| name == user)
            || rule.exclude_accounts.iter().any(|name| name.eq_ignore_ascii_case(account));
        let standing = if is_excluded || weeks.is_empty() {
            Standing::Mended
        } else if weeks.iter().all(is_wasteful) {
            Standing::SteadyWaster
        } else if last.wasted_pct() < Some(rule.back_wasted_pct) {
            Standing::Mended
        } else {
            Standing::Between
        };
        (standing, last)
    }
}
