//! Counts each attempt of a job once. sacct lists a job in every period that it touches, so joined
//! dumps repeat it, and the earlier one may have it still waiting or running.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gpuacct_record::{Job, State};

use super::columns::{Column, Columns};
use super::listed::{is_step, is_wanted};
use super::problem::{Flaw, Problem};
use super::rows::Row;
use super::values::leading_id;

/// One is kept for every row, so it is small.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    id: u32,
    /// A hash of the cluster, the whole id and the time of submission.
    job: u64,
    /// The start, or whatever else tells the job's attempts apart.
    attempt: u32,
}

/// This marks a row that has not ended and has no start, so that any attempt may be its sequel.
const UNDATED: u32 = 0;

struct Ended {
    /// A hash of the user's name.
    owner: u16,
    /// Whether an undated row of the same job can only be an older view of this attempt.
    is_last: bool,
}

pub struct Attempts {
    has_end: bool,
    hasher: BuildHasherDefault<DefaultHasher>,
    ended: BTreeMap<Key, Ended>,
    /// These wait for the dump's end, since a later row may tell how they ended.
    unended: BTreeMap<Key, (usize, Job)>,
}

impl Attempts {
    pub fn new(columns: &Columns) -> Self {
        Self {
            has_end: columns.place(Column::End).is_some(),
            hasher: BuildHasherDefault::new(),
            ended: BTreeMap::new(),
            unended: BTreeMap::new(),
        }
    }

    /// Returns the row if it is the first to tell how its attempt ended.
    pub fn take(&mut self, Row { number, listed, .. }: Row) -> Result<Option<Job>, Problem> {
        if is_step(&listed) {
            return Ok(None);
        }
        let has_ended = self.has_ended(&listed);
        let key = self.key(&listed, has_ended);
        let owner = |row: &Job| self.hasher.hash_one(&row.user) as u16;
        let (ended, unended) = (self.ended.get(&key), self.unended.get(&key).map(|(_, row)| row));
        let (owner, known_owner) =
            (owner(&listed), ended.map(|ended| ended.owner).or(unended.map(owner)));
        if key.attempt != UNDATED && known_owner.is_some_and(|known| known != owner) {
            return Err(Flaw::OtherOwner.in_line(number));
        } else if ended.is_some() {
            return Ok(None);
        } else if !has_ended {
            if unended.is_none_or(|row| row.elapsed_secs <= listed.elapsed_secs) {
                self.unended.insert(key, (number, listed));
            }
            return Ok(None);
        }
        // Slurm gives each attempt its own time of submission.
        let is_last =
            listed.submit.is_some() || !listed.state.as_ref().is_some_and(State::may_be_retried);
        self.ended.insert(key, Ended { owner, is_last });
        self.unended.remove(&key);
        Ok(is_wanted(&listed).then_some(listed))
    }

    /// Gives the attempts whose end no row has told, in the dump's order.
    pub fn finish(mut self) -> impl Iterator<Item = Job> {
        let has_sequel = |key: &Key| {
            let dated = Key { attempt: UNDATED + 1, ..*key }..=Key { attempt: u32::MAX, ..*key };
            self.ended.range(dated.clone()).any(|(_, ended)| ended.is_last)
                || self.unended.range(dated).next().is_some()
        };
        let undated = self.unended.keys().filter(|key| key.attempt == UNDATED);
        for key in undated.copied().filter(has_sequel).collect::<Vec<_>>() {
            self.unended.remove(&key);
        }
        let mut rows: Vec<_> = self.unended.into_values().collect();
        rows.sort_unstable_by_key(|(number, _)| *number);
        rows.into_iter().map(|(_, row)| row)
    }

    fn has_ended(&self, row: &Job) -> bool {
        match &row.state {
            Some(state) => state.has_ended(),
            None => row.end.is_some() || !self.has_end,
        }
    }

    fn key(&self, job: &Job, has_ended: bool) -> Key {
        // A waiting job's start is only the scheduler's guess.
        let attempt = match job.start.filter(|_| !job.is(State::Pending)) {
            Some(start) => Some(start as u32),
            None if !has_ended => None,
            None if job.submit.is_some() => Some(1),
            None => {
                let facts = (&job.user, job.end, &job.state, job.elapsed_secs, &job.admin_comment);
                Some(self.hasher.hash_one(facts) as u32)
            }
        };
        Key {
            id: job.printed_id.as_deref().and_then(leading_id).unwrap_or(job.id).0,
            job: self.hasher.hash_one((&job.cluster, &job.printed_id, job.submit)),
            attempt: attempt.map_or(UNDATED, |attempt| attempt.max(UNDATED + 1)),
        }
    }
}
