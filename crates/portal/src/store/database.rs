//! Opens SQLite files.

use std::path::Path;
use std::time::Duration;

use gpuacct_os::log;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::error::Error;

/// Raise this when a file that can be made again changes its tables or what they hold.
const LAYOUT: u32 = 2;

pub fn open(path: &Path, schema: &str) -> rusqlite::Result<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(5))?;
    db.set_prepared_statement_cache_capacity(32);
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216;")?;
    db.execute_batch(schema)?;
    Ok(db)
}

/// Starts the file anew if it is damaged or has another layout.
pub fn open_disposable(path: &Path, schema: &str) -> Result<Connection, Error> {
    match layout_of(path) {
        Ok(LAYOUT) => {}
        Err(error) if is_damage(&error) => {
            log::warn(format_args!("{} is damaged, and is made anew: {error}", path.display()));
            remove(path)?;
        }
        Err(error) => return Err(Error::at(path)(error)),
        Ok(_) => remove(path)?,
    }
    let settings = format!("PRAGMA synchronous = NORMAL; PRAGMA user_version = {LAYOUT};");
    open(path, &format!("{settings}{schema}")).map_err(Error::at(path))
}

fn layout_of(path: &Path) -> rusqlite::Result<u32> {
    let query =
        "SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version";
    Connection::open(path)?.query_row(query, [], |row| row.get(0))
}

/// SQLite uses free pages again, so a file that keeps to this size stops growing.
pub fn used_bytes(db: &Connection) -> rusqlite::Result<u64> {
    let used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    db.query_row(used, [], |row| row.get(0))
}

pub fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

pub fn remove(path: &Path) -> Result<(), Error> {
    for extension in ["db-wal", "db-shm", "db"] {
        let path = path.with_extension(extension);
        if path.exists() {
            std::fs::remove_file(&path).map_err(Error::at(&path))?;
        }
    }
    Ok(())
}

pub fn open_to_read(path: &Path) -> Result<Connection, Error> {
    let open = || {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(path, flags)?;
        // The kernel's cache serves all readers, so each one's own can be small.
        db.execute_batch(
            "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY; SELECT 1 FROM sqlite_schema",
        )?;
        db.create_collation("by_name", |a, b| alphanumeric_sort::compare_str(a, b)).map(|()| db)
    };
    open().map_err(Error::at(path))
}
