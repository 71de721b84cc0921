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

use gpuacct_slurm::HookEnv;
use nix::unistd::{Gid, Uid, initgroups, setgroups, setresgid, setresuid};
use serde::{Deserialize, Serialize};

use crate::{Error, at};

#[derive(Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    gid: u32,
    name: String,
}

/// Proof that this process is the user.
pub struct Assumed {
    uid: u32,
}

#[derive(Serialize, Deserialize)]
pub enum Target {
    /// The file that this process's standard output points to.
    Stdout,
    /// The first of these paths that is there.
    Existing(Vec<Vec<u8>>),
    /// Created if need be.
    OwnFile(Vec<u8>),
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

impl User {
    pub fn of(env: &HookEnv) -> Self {
        Self { uid: env.uid, gid: env.gid, name: env.user.clone() }
    }

    pub fn assume(&self) -> io::Result<Assumed> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let name = CString::new(self.name.as_str()).unwrap_or_default();
        initgroups(&name, gid).or_else(|_| setgroups(&[gid]))?;
        setresgid(gid, gid, gid)?;
        setresuid(uid, uid, uid)?;
        // To these calls -1 means "no change".
        match (Uid::effective(), Gid::effective()) == (uid, gid) {
            true => Ok(Assumed { uid: self.uid }),
            false => Err(nix::Error::EPERM.into()),
        }
    }
}

impl Assumed {
    /// `None` where the user has sent the output to a device or a pipe, or has removed it.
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
                        find(&path, self.uid)?
                    }
                    created => return created.map(Some).map_err(at(&path)),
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
    let is_plain = |file: &File| file.metadata().is_ok_and(|it| it.is_file() && it.nlink() > 0);
    let Some(handle) = found.filter(is_plain) else { return Ok(None) };
    // O_NONBLOCK, since even a plain file's open waits for another process's lease.
    let options = options.custom_flags(libc::O_NONBLOCK);
    Ok(Some(options.open(format!("/proc/self/fd/{}", handle.as_raw_fd()))?))
}

/// A handle that opens nothing. In a folder that others can write, they could have put a file or
/// a link of theirs under the name, so only the user's own will do.
fn find(path: &Path, uid: u32) -> Result<Option<File>, Error> {
    let handle = |flags| File::options().read(true).custom_flags(libc::O_PATH | flags).open(path);
    let owned = |file: File| {
        let it = file.metadata()?;
        match it.uid() == uid || !(it.is_file() || it.is_symlink()) {
            true => Ok((file, it)),
            false => Err(io::Error::other("it belongs to another user")),
        }
    };
    let follow = |(file, it): (File, fs::Metadata)| match it.is_symlink() {
        true => Ok(owned(handle(0)?)?.0),
        false => Ok(file),
    };
    match handle(libc::O_NOFOLLOW).and_then(owned).and_then(follow) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).map_err(at(path)),
    }
}
