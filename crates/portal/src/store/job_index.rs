//! A file of jobs, and all changes to it. One index has the ended jobs, and another the queue.

use std::path::Path;
use std::sync::LazyLock;

use gpuacct_config::Config;
use jiff::tz::TimeZone;
use rusqlite::{Connection, OptionalExtension, Result, ToSql, params, params_from_iter};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database;
use super::entry::{COLUMNS, Entry};
use super::stored::{Stored, first_key_at};
use super::sums::{self, Pending};
use crate::error::Error;

/// A record that has not come after this long is no longer asked for.
const AWAITED_SECS: i64 = 30 * 86_400;
const LONGEST_PAUSE_SECS: i64 = 3600;
const JUDGED_AT_ONCE: usize = 2000;
const CLEAR: &str =
    "DELETE FROM jobs; DELETE FROM sums; INSERT INTO words (words) VALUES ('delete-all');";

static INSERT_JOB: LazyLock<String> =
    LazyLock::new(|| format!("INSERT INTO jobs VALUES (?, ?, ?{})", ", ?".repeat(COLUMNS.len())));

pub fn open(path: &Path) -> Result<Connection, Error> {
    let schema = format!(
        "PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 8000;
         CREATE TABLE IF NOT EXISTS stored (key INTEGER PRIMARY KEY, packed BLOB);
         CREATE TABLE IF NOT EXISTS jobs (key INTEGER PRIMARY KEY, raw_id INT, text TEXT, {});
         CREATE INDEX IF NOT EXISTS jobs_by_id ON jobs (raw_id);
         CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (word, content = '', columnsize = 0, detail = none, tokenize = ascii);
         CREATE TABLE IF NOT EXISTS awaited (key INTEGER PRIMARY KEY, id TEXT, ended INT, asked INT);
         CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, json TEXT);
         {}",
        COLUMNS.join(", "),
        sums::schema(),
    );
    let db = database::open_disposable(path, &schema)?;
    add_missing_columns(&db)
        .and_then(|()| sums::add_missing_figures(&db))
        .map(|()| db)
        .map_err(Error::at(path))
}

/// An earlier release's file lacks some. They are empty until its jobs are judged anew.
fn add_missing_columns(db: &Connection) -> Result<()> {
    let count = "SELECT count(*) - 3 FROM pragma_table_info('jobs')";
    let mut missing = COLUMNS.iter().skip(db.query_row(count, [], |row| row.get(0))?);
    missing.try_for_each(|name| db.execute_batch(&format!("ALTER TABLE jobs ADD {name}")))
}

pub fn mark<T: DeserializeOwned>(db: &Connection, name: &str) -> Result<Option<T>> {
    let json = db.query_row("SELECT json FROM marks WHERE name = ?", [name], |row| row.get(0));
    Ok(json.optional()?.and_then(|json| serde_json::from_value(json).ok()))
}

pub fn set_mark(db: &Connection, name: &str, value: &impl Serialize) -> Result<()> {
    db.execute("REPLACE INTO marks VALUES (?, ?)", params![name, serde_json::json!(value)])
        .map(drop)
}

pub fn get(db: &Connection, key: i64) -> Result<Stored> {
    db.prepare_cached("SELECT packed FROM stored WHERE key = ?")?.query_row([key], |row| row.get(0))
}

/// Lists every job of a small index.
pub fn all(db: &Connection) -> Result<Vec<Stored>> {
    db.prepare_cached("SELECT packed FROM stored")?.query_map([], |row| row.get(0))?.collect()
}

/// Whether the index has sacct's row of a job from the queue, which then is no longer needed.
pub fn has_ended(index: &Connection, stored @ Stored { job, .. }: &Stored) -> Result<bool> {
    let mut find =
        index.prepare_cached("SELECT 1 FROM jobs WHERE raw_id = ? AND (key >= ? OR start = ?)")?;
    find.exists(params![stored.number(), job.end.map(|end| first_key_at(end - 1)), job.start])
}

/// squeue counts a resized job's time from its first start. This takes off what the index has as its
/// earlier sizes.
pub fn cut_to_last_size(index: &Connection, stored: &mut Stored) -> Result<()> {
    let mut latest = index.prepare_cached(
        "SELECT packed FROM jobs JOIN stored USING (key) WHERE raw_id = ? AND start >= ? ORDER BY key DESC LIMIT 1",
    )?;
    let earlier = latest.query_row(params![-i64::from(stored.number()), stored.job.start], |row| {
        row.get::<_, Stored>(0)
    });
    let job = &mut stored.job;
    if let Some((resized, start)) =
        earlier.optional()?.and_then(|earlier| earlier.job.end).zip(job.start)
    {
        job.start = Some(resized);
        job.elapsed_secs =
            job.elapsed_secs.map(|secs| secs.saturating_sub(resized.abs_diff(start)));
    }
    Ok(())
}

/// Lists the ids of so many jobs whose records are due to be asked for. A job is asked for again
/// after an eighth of its age, and the most overdue for their age come first.
pub fn awaited(db: &Connection, now: i64, most: usize) -> Result<Vec<(i64, String)>> {
    let mut due = db.prepare_cached(
        "SELECT key, id FROM awaited WHERE ?1 - asked > min((?1 - ended) / 8, ?2)
         ORDER BY 1.0 * (?1 - asked) / max(?1 - ended, 1) DESC LIMIT ?3",
    )?;
    due.query_map(params![now, LONGEST_PAUSE_SECS, most], |row| row.try_into())?.collect()
}

pub fn note_asked(db: &Connection, keys: &[i64], now: i64) -> Result<()> {
    let mut note = db.prepare_cached("UPDATE awaited SET asked = ? WHERE key = ?")?;
    keys.iter().try_for_each(|key| note.execute([now, *key]).map(drop))?;
    db.execute("DELETE FROM awaited WHERE key < ?", [first_key_at(now - AWAITED_SECS)]).map(drop)
}

/// Changes an index inside the caller's transaction. The settings must be those under which the
/// index's jobs were entered.
pub struct Indexer<'a> {
    pub db: &'a Connection,
    pub config: &'a Config,
    pub zone: &'a TimeZone,
}

impl Indexer<'_> {
    /// Enters new jobs, and replaces those that have changed. Returns how many those were.
    ///
    /// The full-text index writes a segment whenever a key is lower than the last, so the entries
    /// should be in the order of their keys.
    pub fn put(&self, entries: &[Entry], now: i64) -> Result<usize> {
        let (mut sums, mut changed) = (Pending::default(), 0);
        for entry in entries {
            if !self.make_room(entry, &mut sums)? {
                continue;
            }
            changed += 1;
            self.store(entry)?;
            self.index(entry, &mut sums)?;
            if let Some(end) = entry.awaits_record.filter(|end| now - end < AWAITED_SECS) {
                let mut await_it =
                    self.db.prepare_cached("INSERT INTO awaited VALUES (?, ?, ?, ?)")?;
                await_it.execute(params![entry.key, entry.id, end, now])?;
            }
        }
        sums.put_in(self.db).map(|()| changed)
    }

    pub fn replace_all(&self, entries: &[Entry]) -> Result<()> {
        self.db.execute_batch(&format!("DELETE FROM stored; {CLEAR}"))?;
        let no_sums = &mut Pending::default();
        entries
            .iter()
            .try_for_each(|entry| self.store(entry).and_then(|()| self.index(entry, no_sums)))
    }

    /// Works everything out again from the stored jobs, as after a change of the settings.
    pub fn judge_anew(&self) -> Result<()> {
        self.db.execute_batch(CLEAR)?;
        let (mut all, mut sums) =
            (self.db.prepare("SELECT packed FROM stored ORDER BY key")?, Pending::default());
        for (nth, stored) in (1..).zip(all.query_map([], |row| row.get(0))?) {
            self.index(&Entry::of(&stored?, self.config, self.zone), &mut sums)?;
            if nth % JUDGED_AT_ONCE == 0 {
                sums.put_in(self.db)?;
            }
        }
        sums.put_in(self.db)
    }

    /// Takes out an earlier row of the same job, unless that is to stay. Slurm may have corrected
    /// the job's end, so its start finds it too.
    fn make_room(&self, entry: &Entry, sums: &mut Pending) -> Result<bool> {
        let mut find = self.db.prepare_cached(
            "SELECT key, packed FROM jobs JOIN stored USING (key) WHERE key = ?2 OR (raw_id = ?1 AND start = ?3)",
        )?;
        let rows =
            find.query_map(params![entry.raw_id, entry.key, entry.start], |row| row.try_into())?;
        let mut earlier = Vec::new();
        for row in rows {
            let (key, packed): (i64, Vec<u8>) = row?;
            if packed == entry.packed {
                return Ok(false);
            }
            earlier.push(Entry::of(&get(self.db, key)?, self.config, self.zone));
        }
        // slurmctld can wipe a record for a while, until its node puts it back.
        if earlier.iter().any(|old| old.rank > entry.rank) {
            return Ok(false);
        }
        if !earlier.is_empty() {
            sums.put_in(self.db)?;
            self.remove(&earlier)?;
        }
        Ok(true)
    }

    /// Removes so many of the jobs that ended before that time, the oldest first. Returns how many it found.
    pub fn remove_before(&self, secs: i64, most: usize) -> Result<usize> {
        let mut oldest = self
            .db
            .prepare_cached("SELECT packed FROM stored WHERE key < ? ORDER BY key LIMIT ?")?;
        let entry = |row: &rusqlite::Row| Ok(Entry::of(&row.get(0)?, self.config, self.zone));
        let entries: Vec<_> =
            oldest.query_map(params![first_key_at(secs), most], entry)?.collect::<Result<_>>()?;
        self.remove(&entries).map(|()| entries.len())
    }

    fn remove(&self, entries: &[Entry]) -> Result<()> {
        let mut sums = Pending::default();
        for old in entries {
            sums.add(&old.share);
            let mut forget = self
                .db
                .prepare_cached("INSERT INTO words (words, rowid, word) VALUES ('delete', ?, ?)")?;
            forget.execute(params![old.key, old.words])?;
            for table in ["stored", "jobs", "awaited"] {
                self.db
                    .prepare_cached(&format!("DELETE FROM {table} WHERE key = ?"))?
                    .execute([old.key])?;
            }
        }
        sums.take_out(self.db)
    }

    fn store(&self, entry: &Entry) -> Result<()> {
        let mut insert = self.db.prepare_cached("INSERT INTO stored VALUES (?, ?)")?;
        insert.execute(params![entry.key, entry.packed]).map(drop)
    }

    fn index(&self, entry: &Entry, sums: &mut Pending) -> Result<()> {
        let first = params![entry.key, entry.raw_id, entry.text];
        let values =
            first.iter().copied().chain(entry.columns.iter().map(|value| value as &dyn ToSql));
        self.db.prepare_cached(&INSERT_JOB)?.execute(params_from_iter(values))?;
        let mut insert = self.db.prepare_cached("INSERT INTO words (rowid, word) VALUES (?, ?)")?;
        insert.execute(params![entry.key, entry.words])?;
        sums.add(&entry.share);
        Ok(())
    }
}
