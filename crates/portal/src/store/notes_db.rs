//! What only the portal knows: staff's notes, sessions, tokens, the clusters' numbers, and their sizes on
//! each day.
//!
//! This file is never deleted. Later releases must open it, so add tables and change none.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::civil::Date;
use rusqlite::{Connection, OptionalExtension, Result, params};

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
    CREATE TABLE IF NOT EXISTS note_nodes (id INTEGER PRIMARY KEY, node TEXT);
    CREATE TABLE IF NOT EXISTS deleted_notes (id INTEGER PRIMARY KEY, deleted INT, deleted_by TEXT);
    CREATE TABLE IF NOT EXISTS tokens (id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE, user TEXT, name TEXT,
        created INT, expires INT, last_used INT, UNIQUE (user, name));
    CREATE TEMP VIEW all_capacity AS SELECT 0 AS cluster, day, json FROM capacity UNION ALL SELECT * FROM other_capacity;";
/// A job's key has room for so many.
const MOST_OTHER_CLUSTERS: u32 = 63;

pub struct NotesDb(Mutex<Connection>);

/// For each partition, its GPUs by their type. The empty name stands for the whole cluster.
pub type Capacity = BTreeMap<String, BTreeMap<String, u64>>;

impl NotesDb {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self(database::open(path, SCHEMA).map_err(Error::at(path))?.into()))
    }

    pub(super) fn db(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
