//! A note for each user whose jobs wasted GPU time.

mod exclusions;
mod note;
mod user;

use std::collections::BTreeMap;

use gpuacct_config::{Advice, DigestSettings};

use self::exclusions::Exclusions;
pub use self::note::{Note, table};
use self::user::User;
use crate::Judged;

/// Only jobs with the verdict "wasteful" earn their user a note.
pub struct Digest {
    settings: DigestSettings,
    min_wasted_pct: u64,
    exclusions: Exclusions,
    /// For each account, these are the users who get a copy.
    coordinators: BTreeMap<String, Vec<String>>,
    users: BTreeMap<String, User>,
}

impl Default for Digest {
    fn default() -> Self {
        Self::new(DigestSettings::default(), &Advice::default(), BTreeMap::new())
    }
}

impl Digest {
    pub fn new(
        settings: DigestSettings,
        advice: &Advice,
        coordinators: BTreeMap<String, Vec<String>>,
    ) -> Self {
        let just_inefficient = 101_u64.saturating_sub(advice.efficient_pct);
        Self {
            min_wasted_pct: settings.min_wasted_pct.unwrap_or(just_inefficient),
            exclusions: Exclusions::of(&settings),
            settings,
            coordinators,
            users: BTreeMap::new(),
        }
    }

    pub fn min_wasted_pct(&self) -> u64 {
        self.min_wasted_pct
    }

    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        let name = &job.run.job.user;
        if job.run.may_have_gpus() && !name.is_empty() && !self.exclusions.leave_out(job) {
            self.users.entry(name.clone()).or_default().add(job, advice);
        }
    }

    /// Names a column of sacct's that an exclusion needs, and that no job had.
    pub fn missing_column(&self) -> Option<&'static str> {
        self.exclusions.missing_column().filter(|_| !self.users.is_empty())
    }

    /// Gives the notes, the most wasteful user's first. `period` is a phrase such as "in the last 7
    /// days".
    pub fn notes(&self, least_secs: u64, period: &str) -> Vec<Note> {
        let is_due = |(_, user): &(&String, &User)| {
            user.wasteful_secs() >= least_secs && user.wasted_pct() >= Some(self.min_wasted_pct)
        };
        let note = |(name, user): (&String, &User)| {
            let copies = self.copies(name, user.worst_account()?);
            Note::new(name, user, copies, period, &self.settings)
        };
        let mut notes: Vec<_> = self.users.iter().filter(is_due).filter_map(note).collect();
        notes.sort_by_key(|note| std::cmp::Reverse(note.wasted_secs));
        notes
    }

    fn copies(&self, user: &str, account: &str) -> Vec<String> {
        let wants_one = |name: &&String| *name != user && !self.exclusions.has_user(name);
        self.coordinators.get(account).into_iter().flatten().filter(wants_one).cloned().collect()
    }
}
