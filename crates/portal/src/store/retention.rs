//! Keeps the index within the age and the size that a site has set. Whole days go, so that the sums
//! of those that stay are whole.

use std::time::{Duration, Instant};

use gpuacct_config::PortalSettings;
use gpuacct_views::calendar::{self, Dates};
use jiff::tz::TimeZone;
use rusqlite::{Connection, OptionalExtension, Result};

use super::database;
use super::job_index::{self, Indexer};
use super::stored::time_of_key;

const MARK: &str = "removed_before";
const REMOVED_AT_ONCE: usize = 2000;
/// New jobs wait meanwhile, so the rest is left for the next round.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Gives the time before which the index takes no job.
pub fn floor(db: &Connection) -> Result<Option<i64>> {
    job_index::mark(db, MARK)
}

fn start_of_days(days: i64, last: i64, zone: &TimeZone) -> Option<i64> {
    calendar::midnight(Dates::up_to(calendar::day_of(last, zone)?, days).first, zone)
}

/// Gives the time before which jobs are too old to be kept.
pub fn oldest_kept(settings: &PortalSettings, now: i64, zone: &TimeZone) -> Option<i64> {
    start_of_days(settings.index_days? as i64, now, zone)
}

/// Today's jobs stay, whatever their size.
pub fn trim(indexer @ Indexer { db, config, zone }: &Indexer, now: i64) -> Result<()> {
    let (settings, started) = (&config.portal, Instant::now());
    let mut floor = floor(db)?.max(oldest_kept(settings, now, zone));
    while started.elapsed() < TIME_LIMIT {
        if floor.map_or(Ok(0), |floor| indexer.remove_before(floor, REMOVED_AT_ONCE))? > 0 {
            // The full-text index gives up a removed job's room only when it merges its parts.
            db.execute_batch("INSERT INTO words (words, rank) VALUES ('merge', -200)")?;
            continue;
        }
        if database::used_bytes(db)? <= settings.index_max_bytes.unwrap_or(u64::MAX) {
            break;
        }
        let oldest =
            db.query_row("SELECT key FROM stored ORDER BY key LIMIT 1", [], |row| row.get(0));
        let next_day = oldest.optional()?.and_then(|key| start_of_days(0, time_of_key(key), zone));
        match next_day.filter(|&midnight| midnight <= now) {
            Some(midnight) => floor = Some(midnight),
            None => break,
        }
    }
    floor.map_or(Ok(()), |floor| job_index::set_mark(db, MARK, &floor))
}
