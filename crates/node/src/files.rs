//! Where things are kept on a node. Both folders are root's alone.
//!
//! The paths of the sockets are shared with the plugin and with other nodes' versions.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use gpuacct_record::JobId;

pub const RUN: &str = "/run/gpuacct";
pub const SPOOL: &str = "/var/lib/gpuacct/spool";

pub fn in_run(name: &str) -> PathBuf {
    Path::new(RUN).join(name)
}

/// A running job's checkpoints. It is there from the prolog to the last reading.
pub fn job_folder(job: JobId) -> PathBuf {
    in_run(&format!("job-{job}"))
}

pub fn socket(job: JobId) -> PathBuf {
    in_run(&format!("{job}.sock"))
}

/// Where a batch host that isn't the collector waits for the record.
pub fn report_socket(job: JobId) -> PathBuf {
    in_run(&format!("{job}.report.sock"))
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// One that is there already keeps its mode.
pub fn make_public_folder(path: &Path) -> io::Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(0o755))),
    }
}

/// Gives `change` the text of a file in [`RUN`], under a lock. It returns the new text, if any.
pub fn edit<T>(path: &Path, change: impl FnOnce(&str) -> (Option<String>, T)) -> io::Result<T> {
    make_folder(RUN.as_ref())?;
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let (text, outcome) = change(&String::from_utf8_lossy(&bytes));
    if let Some(text) = text {
        file.write_all_at(text.as_bytes(), 0)?;
        file.set_len(text.len() as u64)?;
    }
    Ok(outcome)
}

/// A reader sees the old content or the new, never a part.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let outcome = fs::write(&draft, content).and_then(|()| fs::rename(&draft, path));
    outcome.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Empty when the folder is missing.
pub fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
