//! The file that holds one running job's series.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gpuacct_os::{files, paths};
use gpuacct_record::JobId;

use crate::writer::in_background;

/// This is several times what a live watcher lets pass between two writes.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub fn path(folder: &Path, job: JobId) -> PathBuf {
    folder.join(format!("gpuacct-job-{job}.prom"))
}

pub fn remove(folder: &Path, job: JobId) {
    let file = path(folder, job);
    in_background(|| drop(fs::remove_file(file)));
}

/// Removes the series of jobs whose watcher died, or went down with the node.
pub(crate) fn sweep(folder: &Path) {
    let is_abandoned = |path: &Path| {
        let id = path.file_stem()?.to_str()?.strip_prefix("gpuacct-job-")?.parse().ok()?;
        let age = path.symlink_metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        Some(age > ABANDONED_AFTER || !paths::job_folder(JobId(id)).exists())
    };
    for path in files::list(folder).filter(|path| is_abandoned(path) == Some(true)) {
        let _ = fs::remove_file(path);
    }
}
