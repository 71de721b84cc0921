//! Staff's notes on users, jobs and nodes.

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::Serialize;

use super::notes_db::NotesDb;

/// A deleted note can be brought back for so many days, and is then erased.
pub const UNDO_DAYS: i64 = 30;
/// The same note within this time is a second click.
const REPEAT_SECS: i64 = 60;
const MOST_NOTES: usize = 500;
const ALL: &str = "SELECT id, time, author, nullif(user, ''), job, text, cluster, node, deleted_by FROM notes
    LEFT JOIN note_clusters USING (id) LEFT JOIN note_nodes USING (id) LEFT JOIN deleted_notes USING (id)";

/// What a note is about.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Topic {
    /// Whom it is about, or whose job. With the id, that tells the job from a later one.
    pub user: Option<String>,
    pub job: Option<String>,
    pub node: Option<String>,
    /// That of the job or the node, unless it is the home cluster.
    pub cluster: Option<String>,
}

#[derive(Serialize)]
pub struct Note {
    pub id: i64,
    pub time: i64,
    pub author: String,
    #[serde(flatten)]
    pub topic: Topic,
    pub text: String,
    #[serde(skip)]
    pub deleted_by: Option<String>,
}

fn read(row: &rusqlite::Row) -> Result<Note> {
    let (id, time, author, user, job, text, cluster, node, deleted_by) = row.try_into()?;
    Ok(Note { id, time, author, topic: Topic { user, job, node, cluster }, text, deleted_by })
}

fn on(db: &Connection, Topic { user, job, node, cluster }: &Topic) -> Result<Vec<Note>> {
    let mut query = db.prepare_cached(&format!(
        "{ALL} WHERE (?1 IS NULL OR user = ?1) AND (coalesce(?2, ?3) IS NULL OR (job IS ?2 AND node IS ?3 AND cluster IS ?4))
         ORDER BY id DESC LIMIT ?5"
    ))?;
    query.query_map(params![user, job, node, cluster, MOST_NOTES], read)?.collect()
}

impl NotesDb {
    /// Gives the note's id.
    pub fn add_note(&self, topic: &Topic, author: &str, text: &str, now: i64) -> Result<i64> {
        let mut db = self.db();
        let is_it = |note: &Note| {
            (&note.topic, &*note.author, &*note.text, &note.deleted_by)
                == (topic, author, text, &None)
        };
        if let Some(same) = on(&db, topic)?
            .into_iter()
            .take_while(|note| now - note.time <= REPEAT_SECS)
            .find(is_it)
        {
            return Ok(same.id);
        }
        let transaction = db.transaction()?;
        let values =
            params![now, author, topic.user.as_deref().unwrap_or_default(), topic.job, text];
        let id = transaction
            .prepare("INSERT INTO notes VALUES (NULL, ?, ?, ?, ?, ?)")?
            .insert(values)?;
        for (table, name) in [("note_clusters", &topic.cluster), ("note_nodes", &topic.node)] {
            transaction.execute(
                &format!("INSERT INTO {table} SELECT ?1, ?2 WHERE ?2 NOTNULL"),
                params![id, name],
            )?;
        }
        transaction.commit().map(|()| id)
    }

    /// Gives the latest first, deleted ones too. Those on a user include those on their jobs.
    pub fn notes(&self, topic: &Topic) -> Result<Vec<Note>> {
        on(&self.db(), topic)
    }

    pub fn note(&self, id: i64) -> Result<Option<Note>> {
        self.db().query_row(&format!("{ALL} WHERE id = ?"), [id], read).optional()
    }

    pub fn delete_note(&self, id: i64, by: &str, now: i64) -> Result<()> {
        self.db()
            .execute("INSERT OR IGNORE INTO deleted_notes VALUES (?, ?, ?)", params![id, now, by])
            .map(drop)
    }

    pub fn restore_note(&self, id: i64) -> Result<()> {
        self.db().execute("DELETE FROM deleted_notes WHERE id = ?", [id]).map(drop)
    }

    pub fn erase_deleted_notes(&self, now: i64) -> Result<()> {
        let db = self.db();
        ["notes", "note_clusters", "note_nodes", "deleted_notes"].iter().try_for_each(|table| {
            let sql = format!(
                "DELETE FROM {table} WHERE id IN (SELECT id FROM deleted_notes WHERE deleted < ?)"
            );
            db.execute(&sql, [now - UNDO_DAYS * 86_400]).map(drop)
        })
    }
}
