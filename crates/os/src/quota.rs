//! The user's file quotas. This runs as the user, in a process that ends soon after.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use procfs::process::Process;

use crate::{Error, child, sys};

const LFS_PATHS: [&str; 3] = ["/usr/bin/lfs", "/usr/local/bin/lfs", "/usr/sbin/lfs"];
/// This extra time lets `lfs` be killed before this process ends.
const KILL_TIME: Duration = Duration::from_millis(300);

pub struct FileUsage {
    pub files: u64,
    /// This is `None` when there is no limit.
    pub limit: Option<u64>,
}

/// Why a quota could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Unknown {
    #[error("{0}")]
    Folder(io::ErrorKind),
    #[error("it keeps no user quotas")]
    NoQuotas,
    #[error("lfs gave no exact figure")]
    Inexact,
    #[error("no answer in time")]
    NoAnswer,
}

/// Asks the file systems side by side, so that one that hangs costs the others nothing.
pub fn read_all(
    file_systems: &[PathBuf],
    uid: u32,
    limit: Duration,
) -> Vec<Result<FileUsage, Unknown>> {
    let deadline = Instant::now() + limit + KILL_TIME;
    let ask = |path: &PathBuf| {
        let ((sender, answer), path) = (mpsc::channel(), path.clone());
        let _ = thread::Builder::new().spawn(move || sender.send(read(&path, uid, limit)));
        answer
    };
    let answers: Vec<_> = file_systems.iter().map(ask).collect();
    let wait = |answer: mpsc::Receiver<_>| {
        let left = deadline.saturating_duration_since(Instant::now());
        answer.recv_timeout(left).unwrap_or(Err(Unknown::NoAnswer))
    };
    answers.into_iter().map(wait).collect()
}

fn read(path: &Path, uid: u32, limit: Duration) -> Result<FileUsage, Unknown> {
    let folder = File::options().read(true).custom_flags(libc::O_PATH).open(path);
    let folder = folder.map_err(|error| Unknown::Folder(error.kind()))?;
    if let Ok(quota) = sys::user_quota(folder.as_fd(), &device(&folder).unwrap_or_default(), uid) {
        return Ok(usage(quota.dqb_curinodes, quota.dqb_isoftlimit, quota.dqb_ihardlimit));
    }
    let lfs = LFS_PATHS.into_iter().find(|lfs| Path::new(lfs).exists());
    let mut command = Command::new(lfs.ok_or(Unknown::NoQuotas)?);
    command.args(["quota", "-q", "-u", &uid.to_string()]).arg(path);
    match child::run(&mut command, &[], limit) {
        Ok(output) => parse_lfs(&String::from_utf8_lossy(&output), path).ok_or(Unknown::Inexact),
        Err(Error::TimedOut { .. }) => Err(Unknown::NoAnswer),
        Err(_) => Err(Unknown::NoQuotas),
    }
}

/// Users are held to the soft limit if there is one. A limit of 0 means none.
fn usage(files: u64, soft: u64, hard: u64) -> FileUsage {
    FileUsage { files, limit: [soft, hard].into_iter().find(|&limit| limit > 0) }
}

fn device(folder: &File) -> Option<CString> {
    let number = folder.metadata().ok()?.dev();
    let number = format!("{}:{}", libc::major(number), libc::minor(number));
    let mut mounts = Process::myself().ok()?.mountinfo().ok()?.into_iter();
    CString::new(mounts.find(|mount| mount.majmin == number)?.mount_source?).ok()
}

/// After the path come used, soft, hard and grace, for blocks and then for files. A long path has
/// a line to itself, `*` marks a figure over its limit, and brackets one that lacks a server.
fn parse_lfs(output: &str, path: &Path) -> Option<FileUsage> {
    let name = path.to_str()?.trim_end_matches('/');
    let fields = output.split_once(name)?.1.trim_start_matches('/');
    let fields: Vec<_> = fields.split_whitespace().collect();
    let number = |at: usize| fields.get(at)?.trim_end_matches('*').parse().ok();
    Some(usage(number(4)?, number(5)?, number(6)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_forms_that_lfs_prints() {
        let files = |output| {
            parse_lfs(output, Path::new("/scratch")).map(|usage| (usage.files, usage.limit))
        };
        assert_eq!(files("  /scratch  52 0 0 - 13 1000 2000 -\n"), Some((13, Some(1000))));
        assert_eq!(
            files("/scratch\n   52* 40 90 6d23h 1500* 0 1400 -\n"),
            Some((1500, Some(1400)))
        );
        assert_eq!(files("/scratch 0 0 0 - 0 0 0 -\nuid 7 is using default"), Some((0, None)));
        assert_eq!(files("/scratch [52] 0 0 - [13] 0 0 -\nSome errors happened"), None);
        assert_eq!(files(""), None);
    }
}
