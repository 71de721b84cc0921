//! Records that slurmdbd doesn't have yet, one file each. They survive a reboot.
//!
//! Whoever works on an entry holds a lock on its file, so no two deliver it. A file's time says
//! when it is next worth a try.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gpuacct_config::Config;
use gpuacct_os::files;
use gpuacct_protocol::{Error, Pending, paths, versioned};
use gpuacct_record::{JobId, MAX_RECORD_BYTES};
use gpuacct_slurm::sacct::Attempt;

pub struct Spool {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

/// One file of the spool. It stays locked for as long as this value lives.
pub struct Entry {
    path: PathBuf,
    file: File,
}

impl Spool {
    pub fn of_node(config: &Config) -> Self {
        Self { folder: paths::SPOOL.into(), max_bytes: config.spool_max_bytes }
    }

    /// Replaces the attempt's entry, if it has one. A full spool keeps what it has, and refuses.
    pub fn put(&self, pending: &Pending) -> Result<Entry, Error> {
        let Attempt { job, prolog, epilog, .. } = pending.attempt;
        let path = self.folder.join(format!("{}-{job}.json", prolog.unwrap_or(epilog)));
        let content = serde_json::to_vec(pending)?;
        if self.bytes_without(&path) + content.len() as u64 > self.max_bytes {
            return Err(Error::SpoolFull);
        }
        let write = || {
            files::make_folder(&self.folder)?;
            let draft = files::draft(&path, &content)?;
            draft.as_file().lock()?;
            draft.as_file().sync_all()?;
            let file = draft.persist(&path)?;
            File::open(&self.folder)?.sync_all()?;
            Ok(file)
        };
        let file = write().map_err(Error::at(&path))?;
        Ok(Entry { path, file })
    }

    fn bytes_without(&self, path: &Path) -> u64 {
        let others = files::list(&self.folder).filter(|other| other != path);
        others.filter_map(|other| Some(other.metadata().ok()?.len())).sum()
    }

    /// Whether a large record would be refused.
    pub fn is_nearly_full(&self) -> bool {
        self.bytes_without(&self.folder) + MAX_RECORD_BYTES as u64 > self.max_bytes
    }

    /// Counts the entries, leaving out the placeholders of jobs that are still running.
    pub fn waiting(&self) -> usize {
        let job = |path: &Path| path.file_stem()?.to_str()?.rsplit('-').next()?.parse().ok();
        let runs =
            |path: &PathBuf| job(path).is_some_and(|id| paths::job_folder(JobId(id)).exists());
        self.paths().iter().filter(|path| !runs(path)).count()
    }

    /// Lists the entries. Those that have waited longest for a try come first.
    pub fn paths(&self) -> Vec<PathBuf> {
        let is_entry =
            |path: &PathBuf| path.extension().is_some_and(|extension| extension == "json");
        let mut paths: Vec<_> = files::list(&self.folder).filter(is_entry).collect();
        paths.sort_by_cached_key(|path| {
            path.metadata().and_then(|metadata| metadata.modified()).ok()
        });
        paths
    }
}

impl Entry {
    /// Gives `None` if another process holds the entry, or has just delivered it.
    pub fn lock(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        file.try_lock().ok()?;
        let path = path.to_owned();
        (file.metadata().ok()?.nlink() > 0).then_some(Self { path, file })
    }

    pub fn read(&self) -> Result<Pending, Error> {
        let content = fs::read(&self.path).map_err(Error::at(&self.path))?;
        versioned::from_json(&content).map_err(|error| match error {
            Error::Json(error) => Error::at(&self.path)(error.into()),
            other => other,
        })
    }

    pub fn is_due(&self) -> bool {
        let due = self.file.metadata().and_then(|metadata| metadata.modified());
        due.is_ok_and(|due| due <= SystemTime::now())
    }

    pub fn postpone(&self, by: Duration) {
        let _ = self.file.set_modified(SystemTime::now() + by);
    }

    pub fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }
}
