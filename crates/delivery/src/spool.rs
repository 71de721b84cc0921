//! Records that slurmdbd doesn't have yet, one file each. They survive a reboot.
//!
//! A file's time says when it is next worth a try.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use gpuacct_config::Config;
use gpuacct_os::{at, files, paths};
use gpuacct_protocol::{Attempt, Pending};
use gpuacct_record::{JobId, MAX_RECORD_BYTES};

pub use crate::entry::Entry;
use crate::{Error, entry};

/// To make room for one record, a full spool shortens at most this many others.
const SHORTENED_AT_ONCE: usize = 16;
const RELAYED: &str = "from";

pub struct Spool {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

impl Spool {
    pub fn of_node(config: &Config) -> Self {
        Self { folder: paths::SPOOL.into(), max_bytes: config.spool_max_bytes }
    }

    /// Replaces the attempt's entry, if it has one. A full spool keeps only a record's totals, and
    /// cuts its largest entries down to theirs. It refuses a record once even that makes no room.
    pub fn put(&self, pending: &Pending) -> Result<Entry, Error> {
        let path = self.path_of(&pending.attempt);
        let (mut content, mut others) = (serde_json::to_vec(pending)?, self.sizes_without(&path));
        let mut taken: u64 = others.iter().map(|(bytes, _)| bytes).sum();
        if taken + content.len() as u64 > self.max_bytes {
            content = short_form(pending.clone())?;
            others.sort_by_key(|&(bytes, _)| Reverse(bytes));
        }
        let mut largest = others.iter().take(SHORTENED_AT_ONCE);
        while taken + content.len() as u64 > self.max_bytes {
            let (bytes, other) = largest.next().ok_or(Error::SpoolFull)?;
            taken -= shorten(other, *bytes).unwrap_or_default();
        }
        Ok(Entry::write(&path, &content).map_err(at(&path))?)
    }

    /// Keeps another node's record on a relay. One that doesn't fit whole stays on its node.
    ///
    /// Gives `None` if the relay has a fuller copy. A node whose own spool is full shortens its
    /// record, and sends it again if it has missed the reply.
    pub fn put_relayed(&self, pending: &Pending) -> Result<Option<Entry>, Error> {
        // Two nodes may each send a record of one attempt.
        let Attempt { job, prolog, epilog, node, .. } = &pending.attempt;
        let node = node.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let path =
            self.folder.join(format!("{}-{RELAYED}-{node}-{job}.json", prolog.unwrap_or(*epilog)));
        let content = serde_json::to_vec(pending)?;
        let is_fuller = |kept: Vec<u8>| {
            let reported =
                serde_json::from_slice::<Pending>(&kept).map(|kept| kept.record.gpuacct.reported);
            kept.len() > content.len()
                && reported.is_ok_and(|nodes| nodes >= pending.record.gpuacct.reported)
        };
        if fs::read(&path).is_ok_and(is_fuller) {
            return Ok(None);
        }
        let taken: u64 = self.sizes_without(&path).iter().map(|(bytes, _)| bytes).sum();
        if taken + content.len() as u64 > self.max_bytes {
            return Err(Error::SpoolFull);
        }
        Ok(Some(Entry::write(&path, &content).map_err(at(&path))?))
    }

    /// Takes the entry that a dead watcher left, so that nobody delivers it over a fuller record.
    pub fn take_over(&self, attempt: &Attempt) -> Option<Entry> {
        Entry::await_lock(&self.path_of(attempt))
    }

    fn path_of(&self, Attempt { job, prolog, epilog, .. }: &Attempt) -> PathBuf {
        self.folder.join(format!("{}-{job}.json", prolog.unwrap_or(*epilog)))
    }

    fn sizes_without(&self, path: &Path) -> Vec<(u64, PathBuf)> {
        let others = files::list(&self.folder).filter(|other| other != path);
        others.filter_map(|other| Some((other.metadata().ok()?.len(), other))).collect()
    }

    /// Whether a large record would be cut down to its totals.
    pub fn is_nearly_full(&self) -> bool {
        let taken: u64 = self.sizes_without(&self.folder).iter().map(|(bytes, _)| bytes).sum();
        taken + MAX_RECORD_BYTES as u64 > self.max_bytes
    }

    /// Counts the entries, leaving out the placeholders of jobs that are still running.
    pub fn waiting(&self) -> usize {
        self.paths().iter().filter(|path| !is_of_running_job(path)).count()
    }

    /// Lists the entries. Those that have waited longest for a try come first.
    pub fn paths(&self) -> Vec<PathBuf> {
        entry::list(&self.folder)
    }
}

/// Lists the records that this node has given up on.
pub fn set_aside() -> Vec<PathBuf> {
    entry::list(paths::SET_ASIDE.as_ref())
}

pub fn job_of(entry: &Path) -> Option<JobId> {
    entry.file_stem()?.to_str()?.rsplit('-').next()?.parse().ok().map(JobId)
}

/// Whether a relay has taken the entry from another node.
pub(crate) fn is_relayed(entry: &Path) -> bool {
    entry.file_stem().and_then(|name| name.to_str()?.split('-').nth(1)) == Some(RELAYED)
}

/// A placeholder says that no node has reported. That tells it from an earlier attempt's record.
pub(crate) fn is_of_running_job(path: &Path) -> bool {
    let read = || serde_json::from_slice::<Pending>(&fs::read(path).ok()?).ok();
    job_of(path).is_some_and(|job| paths::job_folder(job).exists())
        && read().is_some_and(|pending| pending.record.gpuacct.reported == 0)
}

fn short_form(mut pending: Pending) -> Result<Vec<u8>, Error> {
    pending.edges.recent = Default::default();
    pending.record.shrink_to(0);
    Ok(serde_json::to_vec(&Pending { js1: None, ..pending })?)
}

/// Returns the bytes that this has saved.
fn shorten(path: &Path, bytes: u64) -> Option<u64> {
    let entry = Entry::lock(path)?;
    let content = short_form(entry.read().ok()?).ok()?;
    let saved = bytes.checked_sub(content.len() as u64).filter(|&saved| saved > 0)?;
    entry.rewrite(&content).ok().map(|()| saved)
}
