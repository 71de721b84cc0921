//! Records that slurmdbd doesn't have yet, one file each. They survive a reboot.
//!
//! Whoever works on an entry holds a lock on its file, so no two deliver it. A file's time says
//! when it is next worth a try.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gpuacct_config::Config;
use gpuacct_record::{JobId, Js1, MAX_RECORD_BYTES, Record, Tally};
use gpuacct_slurm::sacct::Attempt;
use serde::{Deserialize, Serialize};

use crate::job::LocalJob;
use crate::{Error, at, files, options};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub v: u32,
    pub attempt: Attempt,
    pub slurm_conf: Option<PathBuf>,
    pub record: Record,
    /// Where the site asks for JS1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub js1: Option<Js1>,
}

impl Pending {
    pub(crate) fn new(job: &LocalJob, attempt: Attempt, tally: &Tally) -> Self {
        let mut record = tally.whole_record(&job.node_names());
        record.gpuacct.labels = options::labels(&job.env.comment);
        record.shrink_to(MAX_RECORD_BYTES);
        let (slurm_conf, js1) = (job.env.slurm_conf.clone(), tally.js1(&record));
        Self { v: FORMAT_VERSION, attempt, slurm_conf, record, js1 }
    }
}

pub struct Spool {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

/// Locked for as long as this lives.
pub struct Entry {
    path: PathBuf,
    file: File,
}

impl Spool {
    pub fn of_node(config: &Config) -> Self {
        Self { folder: files::SPOOL.into(), max_bytes: config.spool_max_bytes }
    }

    /// Replaces the attempt's entry, if it has one. A full spool keeps what it has, and refuses.
    pub fn put(&self, pending: &Pending) -> Result<Entry, Error> {
        let Attempt { job, prolog, epilog, .. } = pending.attempt;
        let path = self.folder.join(format!("{}-{job}.json", prolog.unwrap_or(epilog)));
        let content = serde_json::to_vec(pending)?;
        if self.bytes_without(&path) + content.len() as u64 > self.max_bytes {
            return Err(Error::SpoolFull);
        }
        let draft = path.with_extension("new");
        let write = || {
            files::make_folder(&self.folder)?;
            let mut file = File::create(&draft)?;
            file.lock()?;
            file.write_all(&content)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.folder)?.sync_all()?;
            Ok(file)
        };
        let file = write().inspect_err(|_: &io::Error| drop(fs::remove_file(&draft)));
        let file = file.map_err(at(&path))?;
        Ok(Entry { path, file })
    }

    fn bytes_without(&self, path: &Path) -> u64 {
        let others = files::list(&self.folder).filter(|other| other != path);
        others.filter_map(|it| Some(it.metadata().ok()?.len())).sum()
    }

    /// Whether a large record would be refused.
    pub fn is_nearly_full(&self) -> bool {
        self.bytes_without(&self.folder) + MAX_RECORD_BYTES as u64 > self.max_bytes
    }

    /// How many entries there are, but for those that stand in for jobs that are running.
    pub fn waiting(&self) -> usize {
        let job = |path: &Path| path.file_stem()?.to_str()?.rsplit('-').next()?.parse().ok();
        let runs =
            |path: &PathBuf| job(path).is_some_and(|id| files::job_folder(JobId(id)).exists());
        self.paths().iter().filter(|path| !runs(path)).count()
    }

    /// Those that have waited longest for a try come first.
    pub fn paths(&self) -> Vec<PathBuf> {
        let is_entry = |path: &PathBuf| path.extension().is_some_and(|it| it == "json");
        let mut paths: Vec<_> = files::list(&self.folder).filter(is_entry).collect();
        paths.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        paths
    }
}

impl Entry {
    /// `None` if another process has it, or has just delivered it.
    pub fn lock(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        file.try_lock().ok()?;
        let path = path.to_owned();
        (file.metadata().ok()?.nlink() > 0).then_some(Self { path, file })
    }

    pub fn read(&self) -> Result<Pending, Error> {
        let content = fs::read(&self.path).map_err(at(&self.path))?;
        serde_json::from_slice(&content).map_err(|error| at(&self.path)(error.into()))
    }

    pub fn is_due(&self) -> bool {
        let due = self.file.metadata().and_then(|it| it.modified());
        due.is_ok_and(|due| due <= SystemTime::now())
    }

    pub fn postpone(&self, by: Duration) {
        let _ = self.file.set_modified(SystemTime::now() + by);
    }

    pub fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }
}
