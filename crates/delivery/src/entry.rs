//! One record's file, in the spool or in a folder beside it.
//!
//! Whoever works on an entry holds a lock on its file, so no two deliver it. A watcher may replace
//! the file meanwhile with a fuller record, so a name is changed only under its folder's lock.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gpuacct_os::{at, files};
use gpuacct_protocol::{Pending, versioned};

use crate::Error;

/// The file stays locked for as long as this value lives.
pub struct Entry {
    path: PathBuf,
    file: File,
}

impl Entry {
    /// Gives `None` if another process holds the entry, or has just delivered it.
    pub fn lock(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        file.try_lock().ok()?;
        Self::unless_removed(path, file)
    }

    /// Waits for whoever holds the entry.
    pub(crate) fn await_lock(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        file.lock().ok()?;
        Self::unless_removed(path, file)
    }

    fn unless_removed(path: &Path, file: File) -> Option<Self> {
        let path = path.to_owned();
        (file.metadata().ok()?.nlink() > 0).then_some(Self { path, file })
    }

    pub(crate) fn write(path: &Path, content: &[u8]) -> io::Result<Self> {
        files::make_folder(folder_of(path))?;
        let draft = files::draft(path, content)?;
        draft.as_file().lock()?;
        draft.as_file().sync_all()?;
        let folder = lock_folder(path)?;
        let file = draft.persist(path)?;
        folder.unlock()?;
        folder.sync_all()?;
        Ok(Self { path: path.to_owned(), file })
    }

    pub fn read(&self) -> Result<Pending, Error> {
        let (mut file, mut content) = (&self.file, Vec::new());
        let read = file.rewind().and_then(|()| file.read_to_end(&mut content));
        read.map_err(at(&self.path))?;
        versioned::from_json(&content).map_err(|error| match error {
            gpuacct_protocol::Error::Json(error) => at(&self.path)(error.into()).into(),
            other => other.into(),
        })
    }

    pub fn is_due(&self) -> bool {
        let due = self.file.metadata().and_then(|metadata| metadata.modified());
        due.is_ok_and(|due| due <= SystemTime::now())
    }

    pub fn postpone(&self, by: Duration) {
        let _ = self.file.set_modified(SystemTime::now() + by);
    }

    /// If the entry has been replaced, the new one stays.
    pub fn remove(self) {
        let _ = self.unless_replaced(|| fs::remove_file(&self.path));
    }

    pub(crate) fn move_to(&self, folder: &Path) -> io::Result<()> {
        files::make_folder(folder)?;
        let target = folder.join(self.path.file_name().unwrap_or_default());
        self.unless_replaced(|| fs::rename(&self.path, target))
    }

    pub(crate) fn rewrite(self, content: &[u8]) -> io::Result<()> {
        let draft = files::draft(&self.path, content)?;
        draft.as_file().sync_all()?;
        self.unless_replaced(|| Ok(draft.persist(&self.path).map(drop)?))
    }

    fn unless_replaced(&self, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let _folder = lock_folder(&self.path)?;
        let is_ours = fs::metadata(&self.path)?.ino() == self.file.metadata()?.ino();
        if is_ours { change() } else { Ok(()) }
    }
}

/// Lists a folder's entries, with the one that is due first at the front.
pub(crate) fn list(folder: &Path) -> Vec<PathBuf> {
    let is_entry = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "json");
    let mut paths: Vec<_> = files::list(folder).filter(is_entry).collect();
    paths.sort_by_cached_key(|path| due_at(path));
    paths
}

pub(crate) fn due_at(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn lock_folder(entry: &Path) -> io::Result<File> {
    let folder = File::open(folder_of(entry))?;
    folder.lock()?;
    Ok(folder)
}

fn folder_of(entry: &Path) -> &Path {
    entry.parent().unwrap_or(entry)
}
