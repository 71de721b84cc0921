//! The only place that changes credentials or opens a user's file.
//!
//! It runs in a process of its own, which becomes the user for good before it looks at any path.
//! Files are checked by descriptor, and opened only once they are known to be plain.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{Gid, Uid, initgroups, setgroups, setresgid, setresuid};
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub name: String,
}

/// Holding this value proves that the process has become the user.
pub struct Assumed {
    uid: u32,
}

#[derive(Serialize, Deserialize)]
pub enum Target {
    /// The file that this process's standard output points to.
    Stdout,
    /// The first of these paths that exists.
    Existing(Vec<Vec<u8>>),
    /// A file of the user's choice, which is created if it doesn't exist.
    OwnFile(Vec<u8>),
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

impl User {
    pub fn assume(&self) -> io::Result<Assumed> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let name = CString::new(self.name.as_str()).unwrap_or_default();
        initgroups(&name, gid).or_else(|_| setgroups(&[gid]))?;
        setresgid(gid, gid, gid)?;
        setresuid(uid, uid, uid)?;
        // These calls take an id of -1 to mean "no change", so the result is checked.
        if (Uid::effective(), Gid::effective()) == (uid, gid) {
            Ok(Assumed { uid: self.uid })
        } else {
            Err(nix::Error::EPERM.into())
        }
    }
}

impl Assumed {
    /// Opens the target for appending. It gives `None` if the user has sent the output to a device
    /// or a pipe, or has removed it.
    pub fn append(&self, target: &Target) -> Result<Option<File>, Error> {
        let found = match target {
            Target::Stdout => Some(File::from(io::stdout().as_fd().try_clone_to_owned()?)),
            Target::Existing(paths) => {
                let find = |bytes: &Vec<u8>| find(&path(bytes), self.uid).transpose();
                paths.iter().find_map(find).transpose()?
            }
            Target::OwnFile(bytes) => {
                let path = path(bytes);
                match File::options().append(true).create_new(true).mode(0o640).open(&path) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                        if path.is_dir() {
                            return Err(Error::at(&path)(ErrorKind::IsADirectory.into()));
                        }
                        find(&path, self.uid)?
                    }
                    created => return created.map(Some).map_err(Error::at(&path)),
                }
            }
        };
        open_if_plain(found, File::options().append(true))
    }

    pub fn read(&self, path: &Path) -> Result<Option<File>, Error> {
        open_if_plain(find(path, self.uid)?, File::options().read(true))
    }
}

fn open_if_plain(
    found: Option<File>,
    options: &mut fs::OpenOptions,
) -> Result<Option<File>, Error> {
    let is_plain = |file: &File| {
        file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.nlink() > 0)
    };
    let Some(handle) = found.filter(is_plain) else { return Ok(None) };
    // Without O_NONBLOCK, even opening a plain file waits for another process's lease.
    let options = options.custom_flags(libc::O_NONBLOCK);
    Ok(Some(options.open(format!("/proc/self/fd/{}", handle.as_raw_fd()))?))
}

/// Gets a handle to the file without opening it. In a folder that others can write, they could have
/// put their own file or link under the name, so only the user's own is accepted.
fn find(path: &Path, uid: u32) -> Result<Option<File>, Error> {
    let handle = |flags| File::options().read(true).custom_flags(libc::O_PATH | flags).open(path);
    let owned = |file: File| {
        let metadata = file.metadata()?;
        if metadata.uid() == uid || !(metadata.is_file() || metadata.is_symlink()) {
            Ok((file, metadata))
        } else {
            Err(io::Error::other("it belongs to another user"))
        }
    };
    let follow = |(file, metadata): (File, fs::Metadata)| {
        if metadata.is_symlink() { Ok(owned(handle(0)?)?.0) } else { Ok(file) }
    };
    match handle(libc::O_NOFOLLOW).and_then(owned).and_then(follow) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).map_err(Error::at(path)),
    }
}
