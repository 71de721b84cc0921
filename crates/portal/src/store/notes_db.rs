//! What only the portal knows: staff's notes, sessions, and the cluster's size on each day.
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
use crate::error::Error;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY AUTOINCREMENT, time INT, author TEXT, user TEXT, job TEXT, text TEXT);
    CREATE INDEX IF NOT EXISTS notes_by_user ON notes (user);
    CREATE TABLE IF NOT EXISTS sessions (digest BLOB PRIMARY KEY, user TEXT, expires INT);
    CREATE TABLE IF NOT EXISTS capacity (day TEXT PRIMARY KEY, json TEXT);
    CREATE TABLE IF NOT EXISTS secrets (name TEXT PRIMARY KEY, value TEXT);";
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
    pub fn add_note(&self, Note { time, author, user, job, text, .. }: &Note) -> Result<i64> {
        let sql = "INSERT INTO notes VALUES (NULL, ?, ?, ?, ?, ?)";
        self.db().prepare(sql)?.insert(params![time, author, user, job, text])
    }

    /// Returns whether there was such a note.
    pub fn delete_note(&self, id: i64) -> Result<bool> {
        Ok(self.db().execute("DELETE FROM notes WHERE id = ?", [id])? > 0)
    }

    /// Gives the latest first. Those on a user include those on their jobs.
    pub fn notes(&self, user: Option<&str>, job: Option<&str>) -> Result<Vec<Note>> {
        let db = self.db();
        let mut query = db.prepare_cached(
            "SELECT * FROM notes WHERE (?1 IS NULL OR user = ?1) AND (?2 IS NULL OR job = ?2) ORDER BY id DESC LIMIT ?3",
        )?;
        let notes = query.query_map(params![user, job, MOST_NOTES], |row| {
            let (id, time, author, user, job, text) = row.try_into()?;
            Ok(Note { id, time, author, user, job, text })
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

    /// Only a day on which the size changed gets a row.
    pub fn set_capacity(&self, day: Date, capacity: &Capacity) -> Result<()> {
        let sql = "REPLACE INTO capacity SELECT ?1, ?2 WHERE ?2 IS NOT (SELECT json FROM capacity ORDER BY day DESC LIMIT 1)";
        self.db().execute(sql, params![day.to_string(), json!(capacity)]).map(drop)
    }

    pub fn capacities(&self) -> Result<BTreeMap<Date, Capacity>> {
        let db = self.db();
        let mut query = db.prepare_cached("SELECT day, json FROM capacity")?;
        let rows = query.query_map([], |row| <(String, serde_json::Value)>::try_from(row))?;
        let read =
            |(day, json): (String, _)| day.parse().ok().zip(serde_json::from_value(json).ok());
        rows.filter_map(|row| row.map(read).transpose()).collect()
    }
}
