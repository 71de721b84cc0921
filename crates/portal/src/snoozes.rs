//! The snoozes that visitors have just set or ended. Pages show them until squeue has been asked again.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpuacct_views::now::Status;
use jiff::Timestamp;

use crate::store::stored::Stored;

const KEPT_MS: i64 = 86_400_000;

/// For each job's key, when its snooze was changed in epoch milliseconds, and when that ends.
type Changes = HashMap<i64, (i64, Option<i64>)>;

#[derive(Default)]
pub struct Snoozes(Mutex<Changes>);

impl Snoozes {
    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, stored: &Stored, until: Option<i64>) {
        let (mut changes, now_ms) = (self.changes(), Timestamp::now().as_millisecond());
        changes.retain(|_, (changed_ms, _)| now_ms - *changed_ms < KEPT_MS);
        changes.insert(stored.key(), (now_ms, until));
    }

    pub fn apply(&self, stored: &mut Stored) {
        let change = self.changes().get(&stored.key()).copied();
        let Some((queue, (changed_ms, until))) = stored.queue.as_mut().zip(change) else { return };
        let now = &mut queue.now;
        if changed_ms >= queue.asked_ms && (until.is_some() || now.is_snoozed()) {
            (now.snoozed_until, now.cancel_at, now.policy) =
                (until, None, until.map(|_| Status::SNOOZED.to_owned()));
        }
    }
}
