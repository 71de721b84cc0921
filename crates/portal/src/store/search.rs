//! Finds jobs on an index. The work has a bound, however many jobs match.

use std::ops::Range;

use rusqlite::{Connection, Result, params};
use serde_json::json;

use super::entry::COLUMNS;
use super::waste::Band;
use super::words::{self, Field};
use crate::cluster::HOME;

/// Sorting, and looking for a part of a word, cover this many of the latest jobs that match.
pub const MOST_JOBS: usize = 5000;
const ENOUGH_OF_THE_WORST: usize = 500;
/// Sorting so many is quicker than a further search.
const FEW_JOBS: usize = 300;
const MATCHING: &str = "SELECT rowid AS key FROM words WHERE words MATCH ?1 AND rowid >= ?2 AND rowid < ?3 ORDER BY rowid DESC LIMIT ?4";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    /// `None` is the order of the keys.
    pub column: Option<&'static str>,
    pub is_falling: bool,
}

impl Order {
    pub const LATEST: Self = Self { column: None, is_falling: true };
    pub const MOST_WASTED: Self = Self { column: Some("wasted_gpu_hours"), is_falling: true };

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
    clauses: Vec<Vec<String>>,
    /// Its text must have all of these.
    parts: Vec<String>,
    is_at_home: bool,
    pub keys: Range<i64>,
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
        Self { clauses: vec![words], parts: Vec::new(), is_at_home: false, keys: 0..i64::MAX }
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

    /// Adds what a visitor has typed. Every word must fit. One that is a whole name on any of the
    /// indexes fits only that name, and of several ids any one will do.
    pub fn with_typed(mut self, typed: &str, indexes: &[&Connection]) -> Result<Self> {
        let id_words = |id: &str| [words::ID.word(id), words::OTHER_ID.word(id)];
        let typed = typed.split(|c: char| c.is_whitespace() || c == ',' || c == ';');
        let (mut ids, mut others): (Vec<_>, Vec<_>) =
            typed.filter(|word| !word.is_empty()).partition(|word| is_like_an_id(word));
        let in_sight = Self::among(self.clauses[0].clone());
        if ids.len() == 1 {
            others.append(&mut ids);
        } else if ids.len() > 1 {
            self.clauses.push(ids.into_iter().flat_map(id_words).collect());
        }
        for word in others {
            let named = word
                .split_once(':')
                .and_then(|(name, value)| Some(Field::named(name)?.word(value)));
            let mut exact = in_sight.clone();
            exact.clauses.push(
                Field::filters().map(|field| field.word(word)).chain(id_words(word)).collect(),
            );
            let mut is_whole = false;
            for index in indexes.iter().filter(|_| named.is_none()) {
                is_whole |= !exact.latest(index, 1)?.is_empty();
            }
            match named {
                Some(word) => self.clauses.push(vec![word]),
                None if is_whole => self.clauses.extend(exact.clauses.pop()),
                None => self.parts.push(word.to_lowercase()),
            }
        }
        Ok(self)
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
        let Range { start, end } = self.keys;
        let mut query = db.prepare_cached(MATCHING)?;
        query.query_map(params![self.query(), start, end, most], |row| row.get(0))?.collect()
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

    /// Gives the key of the job that wasted most among the latest few.
    pub fn recent_worst(&self, db: &Connection) -> Result<Option<i64>> {
        Ok(self.sorted(db, &self.latest(db, FEW_JOBS)?, Order::MOST_WASTED)?.first().copied())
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

fn is_like_an_id(word: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    word.splitn(2, ['_', '+']).all(is_number)
}
