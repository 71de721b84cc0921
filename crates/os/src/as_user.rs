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
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};
use serde::{Deserialize, Serialize};

use crate::{Error, at};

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

#[derive(Clone, Serialize, Deserialize)]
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

/// A plain file that is found, and not yet opened.
pub struct Handle(File);

impl Handle {
    fn if_plain(found: Option<File>) -> Option<Self> {
        let is_plain = |file: &File| {
            file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.nlink() > 0)
        };
        found.filter(is_plain).map(Self)
    }

    /// This leads to the very same file, whatever happens to its name.
    pub fn link(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn read(&self) -> io::Result<File> {
        self.open(File::options().read(true))
    }

    pub fn append(&self) -> io::Result<File> {
        self.open(File::options().append(true))
    }

    fn open(&self, options: &mut fs::OpenOptions) -> io::Result<File> {
        // Without O_NONBLOCK, even opening a plain file waits for another process's lease.
        options.custom_flags(libc::O_NONBLOCK).open(self.link())
    }
}

impl Assumed {
    /// Becoming another user ends root's capabilities, but a job may be root's own. No program
    /// that this process starts gets any back.
    pub fn give_up_capabilities(&self) -> io::Result<()> {
        let none = CapabilitySet::empty();
        set_no_new_privs(true)?;
        Ok(set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?)
    }

    /// Gives `None` if the user has sent the output to a device or a pipe, or has removed it.
    pub fn locate(&self, target: &Target) -> Result<Option<Handle>, Error> {
        let find = |bytes: &Vec<u8>| find(&path(bytes), self.uid).transpose();
        Ok(Handle::if_plain(match target {
            Target::Stdout => Some(File::from(io::stdout().as_fd().try_clone_to_owned()?)),
            Target::Existing(paths) => paths.iter().find_map(find).transpose()?,
            Target::OwnFile(bytes) => find(bytes).transpose()?,
        }))
    }

    /// Opens the target for appending, if it is a plain file.
    pub fn append(&self, target: &Target) -> Result<Option<File>, Error> {
        if let Target::OwnFile(bytes) = target {
            let path = path(bytes);
            match File::options().append(true).create_new(true).mode(0o640).open(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    if path.is_dir() {
                        return Err(at(&path)(ErrorKind::IsADirectory.into()));
                    }
                }
                created => return created.map(Some).map_err(at(&path)),
            }
        }
        Ok(self.locate(target)?.as_ref().map(Handle::append).transpose()?)
    }

    /// Works like [`Self::read`] for a file that need not be the user's own, as a program.
    pub fn read_anybodys(&self, path: &Path) -> io::Result<Option<File>> {
        let found = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
        Handle::if_plain(Some(found)).as_ref().map(Handle::read).transpose()
    }

    pub fn read(&self, path: &Path) -> Result<Option<File>, Error> {
        Ok(Handle::if_plain(find(path, self.uid)?).as_ref().map(Handle::read).transpose()?)
    }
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
        found => found.map(Some).map_err(at(path)),
    }
}
