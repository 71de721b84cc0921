//! The tokens with which scripts log in. Only their digests are kept.

use rusqlite::{OptionalExtension, Result, params};

use super::notes_db::NotesDb;

/// A script's every request must not cost a write.
const USE_NOTED_EVERY_SECS: i64 = 60;

pub struct Token {
    pub id: i64,
    pub user: String,
    pub name: String,
    pub created: i64,
    pub expires: i64,
    pub last_used: Option<i64>,
}

impl NotesDb {
    /// Gives the token's id, unless the user has one of that name already.
    pub fn add_token(
        &self,
        digest: &[u8],
        user: &str,
        name: &str,
        now: i64,
        secs: i64,
    ) -> Result<Option<i64>> {
        let db = self.db();
        db.execute("DELETE FROM tokens WHERE expires <= ?", [now])?;
        let sql = "INSERT OR IGNORE INTO tokens VALUES (NULL, ?, ?, ?, ?, ?, NULL) RETURNING id";
        db.query_row(sql, params![digest, user, name, now, now + secs], |row| row.get(0)).optional()
    }

    pub fn user_of_token(&self, digest: &[u8], now: i64) -> Result<Option<String>> {
        let db = self.db();
        let sql = "SELECT user, last_used FROM tokens WHERE digest = ? AND expires > ?";
        let found: Option<(String, Option<i64>)> =
            db.query_row(sql, params![digest, now], |row| row.try_into()).optional()?;
        if found
            .as_ref()
            .is_some_and(|(_, last_used)| *last_used < Some(now - USE_NOTED_EVERY_SECS))
        {
            db.execute("UPDATE tokens SET last_used = ? WHERE digest = ?", params![now, digest])?;
        }
        Ok(found.map(|(user, _)| user))
    }

    /// Lists that user's, or else everybody's.
    pub fn tokens(&self, user: Option<&str>, now: i64) -> Result<Vec<Token>> {
        let db = self.db();
        let mut query = db.prepare_cached(
            "SELECT id, user, name, created, expires, last_used FROM tokens WHERE (?1 IS NULL OR user = ?1) AND expires > ?2 ORDER BY id DESC",
        )?;
        let token = |row: &rusqlite::Row| {
            let (id, user, name, created, expires, last_used) = row.try_into()?;
            Ok(Token { id, user, name, created, expires, last_used })
        };
        query.query_map(params![user, now], token)?.collect()
    }

    /// With a user, only that one's token can be revoked. Returns whether there was one.
    pub fn revoke_token(&self, id: i64, user: Option<&str>) -> Result<bool> {
        Ok(self.db().execute(
            "DELETE FROM tokens WHERE id = ?1 AND (?2 IS NULL OR user = ?2)",
            params![id, user],
        )? > 0)
    }
}
