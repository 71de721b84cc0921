//! Files for the site's exporters. Each is optional, and a failure costs only that file.
//!
//! The site chooses the folders, which could hang. So one thread writes them all, in order, and
//! nobody waits for it for long.

pub mod health;
pub mod job_map;
pub mod job_series;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use gpuacct_record::JobId;

use crate::files;

const MAX_TASKS_WAITING: usize = 64;
const SETTLE_LIMIT: Duration = Duration::from_secs(2);
/// Several times what a live watcher lets pass between two writes.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

type Task = Box<dyn FnOnce() + Send>;

static WRITER: OnceLock<SyncSender<Task>> = OnceLock::new();

/// A task is dropped when the writer is that far behind.
pub fn in_background(task: impl FnOnce() + Send + 'static) {
    let start = || {
        let (writer, tasks) = mpsc::sync_channel::<Task>(MAX_TASKS_WAITING);
        let _ = thread::Builder::new().spawn(move || tasks.into_iter().for_each(|task| task()));
        writer
    };
    let _ = WRITER.get_or_init(start).try_send(Box::new(task));
}

/// Gives the writer a moment to catch up. Call it before the process ends.
pub fn settle() {
    if WRITER.get().is_some() {
        let (done, caught_up) = mpsc::channel::<()>();
        in_background(move || drop(done));
        let _ = caught_up.recv_timeout(SETTLE_LIMIT);
    }
}

pub fn job_file(folder: &Path, job: JobId) -> PathBuf {
    folder.join(format!("gpuacct-job-{job}.prom"))
}

/// Removes the series of jobs whose watcher died, or went down with the node.
fn sweep(folder: &Path) {
    let is_abandoned = |path: &Path| {
        let id = path.file_stem()?.to_str()?.strip_prefix("gpuacct-job-")?.parse().ok()?;
        let age = path.symlink_metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        Some(age > ABANDONED_AFTER || !files::job_folder(JobId(id)).exists())
    };
    for path in files::list(folder).filter(|path| is_abandoned(path) == Some(true)) {
        let _ = fs::remove_file(path);
    }
}

/// Replaces a file that all may read. The folder may be the exporter's own, so no link that
/// stands there is followed.
fn publish(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let _ = fs::remove_file(&draft);
    let write = || {
        let mut file = File::create_new(&draft)?;
        file.set_permissions(fs::Permissions::from_mode(0o644))?;
        file.write_all(text.as_bytes())?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}
