//! What only the portal knows: staff's notes, sessions, the clusters' numbers, and their sizes on
//! each day.
//!
//! This file is never deleted. Later releases must open it, so add tables and change none.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::civil::Date;
use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::Serialize;
use serde_json::json;

use super::database;
use crate::cluster::HOME;
use crate::error::Error;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY AUTOINCREMENT, time INT, author TEXT, user TEXT, job TEXT, text TEXT);
    CREATE INDEX IF NOT EXISTS notes_by_user ON notes (user);
    CREATE TABLE IF NOT EXISTS sessions (digest BLOB PRIMARY KEY, user TEXT, expires INT);
    CREATE TABLE IF NOT EXISTS capacity (day TEXT PRIMARY KEY, json TEXT);
    CREATE TABLE IF NOT EXISTS secrets (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS other_clusters (number INTEGER PRIMARY KEY, name TEXT UNIQUE);
    CREATE TABLE IF NOT EXISTS other_capacity (cluster INT, day TEXT, json TEXT, PRIMARY KEY (cluster, day));
    CREATE TABLE IF NOT EXISTS note_clusters (id INTEGER PRIMARY KEY, cluster TEXT);
    CREATE TEMP VIEW all_capacity AS SELECT 0 AS cluster, day, json FROM capacity UNION ALL SELECT * FROM other_capacity;";
/// A job's key has room for so many.
const MOST_OTHER_CLUSTERS: u32 = 63;
const MOST_NOTES: usize = 500;

pub struct NotesDb(Mutex<Connection>);

#[derive(Serialize)]
pub struct Note {
    pub id: i64,
    pub time: i64,
    pub author: String,
    /// Whom it is about, or whose job. With the id, that tells the job from a later one.
    pub user: String,
    pub job: Option<String>,
    pub text: String,
    /// The job's cluster, unless that is the home cluster.
    pub cluster: Option<String>,
}

/// For each partition, its GPUs by their type. The empty name stands for the whole cluster.
pub type Capacity = BTreeMap<String, BTreeMap<String, u64>>;

impl NotesDb {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self(database::open(path, SCHEMA).map_err(Error::at(path))?.into()))
    }

    fn db(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the new note's id.
    pub fn add_note(
        &self,
        Note { time, author, user, job, text, cluster, .. }: &Note,
    ) -> Result<i64> {
        let (mut db, sql) = (self.db(), "INSERT INTO notes VALUES (NULL, ?, ?, ?, ?, ?)");
        let transaction = db.transaction()?;
        let id = transaction.prepare(sql)?.insert(params![time, author, user, job, text])?;
        transaction.execute(
            "INSERT INTO note_clusters SELECT ?1, ?2 WHERE ?2 NOTNULL",
            params![id, cluster],
        )?;
        transaction.commit().map(|()| id)
    }

    /// Returns whether there was such a note.
    pub fn delete_note(&self, id: i64) -> Result<bool> {
        Ok(self.db().execute("DELETE FROM notes WHERE id = ?", [id])? > 0)
    }

    /// Gives the latest first. Those on a user include those on their jobs. A job comes with its cluster.
    pub fn notes(
        &self,
        user: Option<&str>,
        job: Option<(&str, Option<&str>)>,
    ) -> Result<Vec<Note>> {
        let db = self.db();
        let mut query = db.prepare_cached(
            "SELECT * FROM notes LEFT JOIN note_clusters USING (id)
             WHERE (?1 IS NULL OR user = ?1) AND (?2 IS NULL OR (job = ?2 AND cluster IS ?4)) ORDER BY id DESC LIMIT ?3",
        )?;
        let (job, cluster) = job.unzip();
        let notes = query.query_map(params![user, job, MOST_NOTES, cluster.flatten()], |row| {
            let (id, time, author, user, job, text, cluster) = row.try_into()?;
            Ok(Note { id, time, author, user, job, text, cluster })
        })?;
        notes.collect()
    }

    pub fn start_session(&self, digest: &[u8], user: &str, now: i64, secs: i64) -> Result<()> {
        let db = self.db();
        db.execute("DELETE FROM sessions WHERE expires <= ?", [now])?;
        db.execute("INSERT INTO sessions VALUES (?, ?, ?)", params![digest, user, now + secs])
            .map(drop)
    }

    pub fn user_of_session(&self, digest: &[u8], now: i64) -> Result<Option<String>> {
        let sql = "SELECT user FROM sessions WHERE digest = ? AND expires > ?";
        self.db().query_row(sql, params![digest, now], |row| row.get(0)).optional()
    }

    pub fn end_session(&self, digest: &[u8]) -> Result<()> {
        self.db().execute("DELETE FROM sessions WHERE digest = ?", [digest]).map(drop)
    }

    /// Keeps `fresh` unless there is a secret of that name already, and gives the one that is kept.
    pub fn secret(&self, name: &str, fresh: &str) -> Result<String> {
        let db = self.db();
        db.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", [name, fresh])?;
        db.query_row("SELECT value FROM secrets WHERE name = ?", [name], |row| row.get(0))
    }

    /// Gives each of those a number for good, and lists all other clusters that have one.
    pub fn clusters<'a>(
        &self,
        names: impl Iterator<Item = &'a String>,
    ) -> Result<Vec<(u32, String)>> {
        let db = self.db();
        for name in names {
            db.execute("INSERT OR IGNORE INTO other_clusters VALUES (NULL, ?)", [name])?;
        }
        let mut query =
            db.prepare_cached("SELECT number, name FROM other_clusters WHERE number <= ?")?;
        query.query_map([MOST_OTHER_CLUSTERS], |row| row.try_into())?.collect()
    }

    /// Only a day on which the size changed gets a row.
    pub fn set_capacity(&self, cluster: u32, day: Date, capacity: &Capacity) -> Result<()> {
        let row = if cluster == HOME {
            "capacity SELECT ?1, ?2"
        } else {
            "other_capacity SELECT ?3, ?1, ?2"
        };
        let sql = format!(
            "REPLACE INTO {row} WHERE ?2 IS NOT (SELECT json FROM all_capacity WHERE cluster = ?3 ORDER BY day DESC LIMIT 1)"
        );
        self.db().execute(&sql, params![day.to_string(), json!(capacity), cluster]).map(drop)
    }

    pub fn capacities(&self, cluster: u32) -> Result<BTreeMap<Date, Capacity>> {
        let db = self.db();
        let mut query =
            db.prepare_cached("SELECT day, json FROM all_capacity WHERE cluster = ?")?;
        let rows =
            query.query_map([cluster], |row| <(String, serde_json::Value)>::try_from(row))?;
        let read =
            |(day, json): (String, _)| day.parse().ok().zip(serde_json::from_value(json).ok());
        rows.filter_map(|row| row.map(read).transpose()).collect()
    }
}
