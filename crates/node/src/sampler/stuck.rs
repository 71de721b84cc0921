//! Samplers that the driver has not let go of. While there is one, later jobs leave the driver
//! alone, since each of their samplers would stick too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use gpuacct_os::processes::Process;
use gpuacct_os::{files, paths};

const PREFIX: &str = "stuck-";

/// The name holds all there is to say, so that it can be made on a full file system.
pub fn mark(pid: u32) -> Option<PathBuf> {
    let process = Process::read(pid)?;
    let path = paths::in_run(&format!("{PREFIX}{pid}-{}", process.started));
    File::create(&path).ok().map(|_| path)
}

/// Says whether any sampler is stuck. It also removes the marks of those that have ended.
pub fn any() -> bool {
    let is_stuck = |path: &Path| {
        let (pid, started) = path.file_name()?.to_str()?.strip_prefix(PREFIX)?.split_once('-')?;
        let (pid, started): (u32, u64) = (pid.parse().ok()?, started.parse().ok()?);
        // A main thread that has ended shows as a zombie while another is stuck.
        let is_there = |process: Process| {
            process.started == started && (!process.ended || process.threads > 1)
        };
        Some(Process::read(pid).is_some_and(is_there))
    };
    let mut any = false;
    for path in files::list(paths::RUN.as_ref()) {
        match is_stuck(&path) {
            Some(true) => any = true,
            Some(false) => drop(fs::remove_file(path)),
            None => {}
        }
    }
    any
}
