//! Lets only a few of a node's processes wait for slurmdbd at once.
//!
//! A frozen slurmdbd would otherwise hold a watcher and its sacct for every job that ends. A place
//! is a lock on a file, and the file's time says when slurmdbd last answered its holder.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::Error;

const PLACES: usize = 4;
/// A process stops queueing once slurmdbd has answered nobody on the node for this long.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(20);

/// Makes the attempt once a place is free. Where the files can't be made, nobody queues.
pub fn in_turn<T>(folder: &Path, attempt: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let place = take_place(folder, PATIENCE)?;
    let outcome = attempt();
    if let Some(place) = place.filter(|_| !outcome.as_ref().is_err_and(Error::is_outage)) {
        let _ = place.set_modified(SystemTime::now());
    }
    outcome
}

fn take_place(folder: &Path, patience: Duration) -> Result<Option<File>, Error> {
    // A user who could open the files could hold every place.
    let open = |nth| {
        File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(folder.join(format!("turn-{nth}.lock")))
    };
    let Ok(mut places) = (0..PLACES).map(open).collect::<Result<Vec<_>, _>>() else {
        return Ok(None);
    };
    let (mut answers, mut since) = (Vec::new(), Instant::now());
    while since.elapsed() < patience {
        if let Some(free) = places.iter().position(|place| place.try_lock().is_ok()) {
            return Ok(Some(places.swap_remove(free)));
        }
        let latest: Vec<_> =
            places.iter().map(|place| place.metadata().ok()?.modified().ok()).collect();
        if latest != answers {
            (answers, since) = (latest, Instant::now());
        }
        thread::sleep(PAUSE);
    }
    Err(Error::Crowded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fifth_gets_no_place_until_one_is_free() {
        let folder = tempfile::tempdir().unwrap();
        let take = || take_place(folder.path(), 5 * PAUSE);
        let mut held: Vec<_> = (0..PLACES).map(|_| take().unwrap().unwrap()).collect();
        assert!(matches!(take(), Err(Error::Crowded)));
        held.pop();
        let freed = take().unwrap().unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&freed.metadata().unwrap()) & 0o077, 0);
    }

    #[test]
    fn without_the_folder_the_attempt_is_made_all_the_same() {
        assert_eq!(in_turn(Path::new("/no/such/folder"), || Ok(7)).unwrap(), 7);
    }
}
