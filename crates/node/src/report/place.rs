//! A file that may take a report or a warning, and what must be true of it. This runs as the user.

use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;

use gpuacct_os::as_user::{Assumed, Target};
use serde::{Deserialize, Serialize};

use super::log_file::{self, Names, Stream};
use crate::Error;

#[derive(Serialize, Deserialize)]
pub enum Place {
    /// The user or the site has asked for this file.
    Chosen(Target),
    /// This file, if its name and its content show that it is a log.
    IfLog(Target, Stream, Names),
    /// A file of our own, beside this one.
    Beside(Target),
}

impl Place {
    /// Opens the file for appending. It gives `None` if the next place is to be tried.
    pub fn open(&self, as_user: &Assumed) -> Result<Option<File>, Error> {
        let (Self::Chosen(target) | Self::IfLog(target, ..) | Self::Beside(target)) = self;
        if let Self::Chosen(_) = self {
            return Ok(as_user.append(target)?);
        }
        // Results are never opened for writing, which would tell whoever watches them of a change.
        let Some(handle) = as_user.locate(target)? else { return Ok(None) };
        // The job may have renamed the file, or have reached it through a link.
        let path = fs::read_link(handle.link())?;
        if let Self::IfLog(_, stream, names) = self {
            let is_text = || log_file::is_text(&handle.read()?);
            let is_log = names.is_log(&path, *stream) && is_text().unwrap_or(false);
            return Ok(is_log.then(|| handle.append()).transpose()?);
        }
        // On one of the job's private mounts, the path leads somewhere else from here.
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        if fs::metadata(&path).ok().map(identity) != Some(identity(fs::metadata(handle.link())?)) {
            return Ok(None);
        }
        let beside = [path.into_os_string().into_vec(), b".gpuacct.txt".to_vec()].concat();
        Ok(as_user.append(&Target::OwnFile(beside))?)
    }
}
