//! Remembers which jobs each user has had a note about, so that no job is in two.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use gpuacct_os::files;
use gpuacct_protocol::versioned::{self, FORMAT_VERSION};
use serde::{Deserialize, Serialize};

use crate::error::{Error, at};

pub const USUAL_PATH: &str = "/var/lib/gpuacct/digest.json";

pub struct Noted {
    path: PathBuf,
    stored: Stored,
    /// A second run waits for this one.
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    /// For each user, the end of the last job that a note covered.
    noted_until: BTreeMap<String, i64>,
}

impl Noted {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(at(path))?;
        let lock_path = path.with_extension("lock");
        let lock = || {
            path.parent().map(files::make_folder).transpose()?;
            File::create(&lock_path).and_then(|lock| lock.lock().map(|()| lock))
        };
        let _lock = lock().map_err(at(&lock_path))?;
        let stored = match fs::read(&path) {
            Ok(json) => versioned::from_json(&json).map_err(at(&path))?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Stored { v: FORMAT_VERSION, noted_until: BTreeMap::new() }
            }
            Err(error) => return Err(at(&path)(error)),
        };
        Ok(Self { path, stored, _lock })
    }

    pub fn covers(&self, user: &str, job_end: i64) -> bool {
        self.stored.noted_until.get(user) >= Some(&job_end)
    }

    pub fn add(&mut self, user: &str, last_end: i64) -> Result<(), Error> {
        self.stored.noted_until.insert(user.to_owned(), last_end);
        let json = serde_json::to_vec(&self.stored).expect("plain data always serialises");
        files::replace(&self.path, &json).map_err(at(&self.path))
    }
}
