//! Finds jobs on an index. The work has a bound, however many jobs match.

use std::ops::Range;

use gpuacct_views::calendar;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rusqlite::{Connection, Result, params};
use serde_json::json;

use super::entry::COLUMNS;
use super::stored::first_key_at;
use super::waste::Band;
use super::words::{self, Field};
use crate::cluster::HOME;

/// Sorting, and looking for a part of a word, cover this many of the latest jobs that match.
pub const MOST_JOBS: usize = 5000;
const ENOUGH_OF_THE_WORST: usize = 500;
/// Sorting so many is quicker than a further search.
pub const FEW_JOBS: usize = 300;
/// One step of a walk looks for a part of a word in so many jobs at most.
const MOST_IN_A_STEP: usize = 2 * MOST_JOBS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    /// `None` is the order of the keys.
    pub column: Option<&'static str>,
    pub is_falling: bool,
}

impl Order {
    pub const LATEST: Self = Self { column: None, is_falling: true };
    pub const LATEST_START: Self = Self { column: Some("start"), is_falling: true };
    pub const MOST_WASTED: Self = Self { column: Some("wasted_gpu_hours"), is_falling: true };

    pub fn keys() -> impl Iterator<Item = &'static str> {
        ["end"].into_iter().chain(COLUMNS)
    }

    /// Reads a column's name, with a minus before it for a falling order.
    pub fn named(text: &str) -> Option<Self> {
        let name = text.strip_prefix('-').unwrap_or(text);
        let column = COLUMNS.into_iter().find(|column| *column == name);
        (column.is_some() || name == "end").then_some(Self { column, is_falling: name != text })
    }
}

#[derive(Clone)]
pub struct Search {
    /// A job must have one word of each list.
    pub(super) clauses: Vec<Vec<String>>,
    /// Its text must have all of these.
    pub(super) parts: Vec<String>,
    is_at_home: bool,
    pub keys: Range<i64>,
    /// A job with a higher key counts too if it has this word.
    ran_past: Option<String>,
}

#[derive(Default)]
pub struct Found {
    pub keys: Vec<i64>,
    /// More jobs matched than were looked at.
    pub is_cut: bool,
    /// If so, and this is set, all that wasted so many GPU-seconds are among them.
    pub least_wasted_secs: Option<u64>,
}

impl Found {
    fn of(mut keys: Vec<i64>) -> Self {
        let is_cut = keys.len() > MOST_JOBS;
        keys.truncate(MOST_JOBS);
        Self { keys, is_cut, least_wasted_secs: None }
    }
}

impl Search {
    /// Starts with the jobs that have any of these words.
    pub fn among(words: Vec<String>) -> Self {
        Self {
            clauses: vec![words],
            parts: Vec::new(),
            is_at_home: false,
            keys: 0..i64::MAX,
            ran_past: None,
        }
    }

    pub fn with(self, field: &Field, value: &str) -> Self {
        self.with_any(field, &[value])
    }

    pub fn with_any(mut self, field: &Field, values: &[impl AsRef<str>]) -> Self {
        self.clauses.push(values.iter().map(|value| field.word(value.as_ref())).collect());
        self
    }

    pub fn on_cluster(mut self, number: u32) -> Self {
        self.is_at_home = number == HOME;
        self.clauses.extend((number != HOME).then(|| vec![words::on_cluster(number)]));
        self
    }

    /// Keeps the jobs that ran on any of those days. Either end may be open.
    pub fn during(self, first: Option<Date>, last: Option<Date>, zone: &TimeZone) -> Self {
        let ran_past = last.map(|day| words::RAN_PAST.word(&day.to_string()));
        Self { ran_past, ..self.ended_between(first, last, zone) }
    }

    pub fn ended_between(self, first: Option<Date>, last: Option<Date>, zone: &TimeZone) -> Self {
        let key_at = |day| calendar::midnight(day, zone).map(first_key_at);
        let end = last.and_then(|day| key_at(day.tomorrow().ok()?));
        Self { keys: first.and_then(key_at).unwrap_or(0)..end.unwrap_or(i64::MAX), ..self }
    }

    fn query(&self) -> String {
        // The word that all jobs have is the slowest to look up, and adds nothing to another.
        let is_needed =
            |words: &&Vec<String>| self.clauses.len() == 1 || **words != [words::EVERY_JOB];
        let clauses = self.clauses.iter().filter(is_needed);
        let all = clauses
            .map(|words| format!("({})", words.join(" OR ")))
            .collect::<Vec<_>>()
            .join(" AND ");
        if self.is_at_home { format!("({all}) NOT {}", words::ELSEWHERE) } else { all }
    }

    /// Gives the keys of the latest jobs that have the words.
    pub fn latest(&self, db: &Connection, most: usize) -> Result<Vec<i64>> {
        self.matching(db, 0..i64::MAX, true, most)
    }

    fn matching(
        &self,
        db: &Connection,
        bounds: Range<i64>,
        is_falling: bool,
        most: usize,
    ) -> Result<Vec<i64>> {
        let mut query = db.prepare_cached(&format!(
            "SELECT rowid FROM words WHERE words MATCH ? AND rowid >= ? AND rowid < ? ORDER BY rowid {} LIMIT ?",
            if is_falling { "DESC" } else { "ASC" },
        ))?;
        let later = self
            .ran_past
            .as_ref()
            .map(|word| (format!("({}) AND {word}", self.query()), self.keys.end..i64::MAX));
        let mut stretches = [later, Some((self.query(), self.keys.clone()))];
        if !is_falling {
            stretches.reverse();
        }
        let mut keys = Vec::new();
        for (words, Range { start, end }) in stretches.into_iter().flatten() {
            let values =
                params![words, start.max(bounds.start), end.min(bounds.end), most - keys.len()];
            keys.extend(query.query_map(values, |row| row.get(0))?.collect::<Result<Vec<i64>>>()?);
        }
        Ok(keys)
    }

    /// Gives the next jobs after that key in the order of the keys, and the key to go on from if there
    /// may be more. A job that is entered meanwhile moves no other, so none that was there is missed or repeated.
    pub fn walk(
        &self,
        db: &Connection,
        mut after: Option<i64>,
        is_falling: bool,
        most: usize,
    ) -> Result<(Vec<i64>, Option<i64>)> {
        let (mut keys, at_once) =
            (Vec::new(), if self.parts.is_empty() { most + 1 } else { MOST_IN_A_STEP / 10 });
        for _ in 0..(MOST_IN_A_STEP / at_once).max(1) {
            let bounds = if is_falling {
                0..after.unwrap_or(i64::MAX)
            } else {
                after.map_or(0, |key| key.saturating_add(1))..i64::MAX
            };
            let seen = self.matching(db, bounds, is_falling, at_once)?;
            let is_last = seen.len() < at_once;
            after = seen.last().copied();
            keys.extend(if self.parts.is_empty() {
                seen
            } else {
                self.sorted(db, &seen, Order { column: None, is_falling })?
            });
            if keys.len() > most {
                keys.truncate(most);
                after = keys.last().copied();
                break;
            } else if is_last {
                return Ok((keys, None));
            }
        }
        Ok((keys, after))
    }

    pub fn run(&self, db: &Connection, order: Order) -> Result<Found> {
        let mut found = Found::of(self.latest(db, MOST_JOBS + 1)?);
        if found.is_cut && order == Order::MOST_WASTED && self.parts.is_empty() {
            let latest = std::mem::take(&mut found.keys);
            (found.keys, found.least_wasted_secs) = self.worst_bands(db)?;
            if found.keys.len() < ENOUGH_OF_THE_WORST {
                found.keys.extend(latest);
            }
        }
        if order != Order::LATEST || !self.parts.is_empty() {
            found.keys = self.sorted(db, &found.keys, order)?;
        }
        Ok(found)
    }

    /// Gives the keys of the latest few jobs, the most wasteful first.
    pub fn recent_worst(&self, db: &Connection) -> Result<Vec<i64>> {
        self.sorted(db, &self.latest(db, FEW_JOBS)?, Order::MOST_WASTED)
    }

    /// Takes the jobs of the worst bands until it has enough, even if they are not the latest. Also
    /// gives the GPU-seconds of waste from which it has every job.
    fn worst_bands(&self, db: &Connection) -> Result<(Vec<i64>, Option<u64>)> {
        let (mut bands, mut keys, mut least_secs) =
            (Vec::from_iter(Band::widest()), Vec::new(), None);
        let is_of_mig = self.clauses.contains(&vec![words::HAS.word("mig")]);
        let field = if is_of_mig { &words::MIG_WASTE } else { &words::WASTE };
        while let Some(band) = bands.pop().filter(|_| keys.len() < ENOUGH_OF_THE_WORST) {
            let (mut search, parts) = (self.clone(), band.parts());
            search.clauses.push(vec![band.word(field)]);
            let room = if parts.is_some() { ENOUGH_OF_THE_WORST + FEW_JOBS } else { MOST_JOBS }
                - keys.len();
            let more = search.latest(db, room + 1)?;
            if more.len() <= room {
                least_secs = Some(band.least_secs());
            } else if let Some(parts) = parts {
                bands.extend(parts);
                continue;
            }
            keys.extend(more.into_iter().take(room));
        }
        Ok((keys, least_secs))
    }

    /// Also leaves out the jobs that lack a part of a word.
    fn sorted(&self, db: &Connection, keys: &[i64], order: Order) -> Result<Vec<i64>> {
        let way = if order.is_falling { "DESC" } else { "ASC" };
        let mut sort = db.prepare_cached(&format!(
            "SELECT key FROM jobs WHERE key IN (SELECT value FROM json_each(?1))
               AND (?2 = '[]' OR NOT EXISTS (SELECT 1 FROM json_each(?2) AS part WHERE instr(text, part.value) = 0))
             ORDER BY {} COLLATE by_name {way} NULLS LAST, key DESC",
            order.column.unwrap_or("key"),
        ))?;
        sort.query_map([json!(keys), json!(self.parts)], |row| row.get(0))?.collect()
    }
}
