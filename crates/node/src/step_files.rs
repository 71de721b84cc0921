//! Finds the files that a job's sruns have written. This runs as the user.

use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use gpuacct_record::Job;
use gpuacct_scan::output::{MAX_STEP_FILES, Role};
use gpuacct_scan::script::StepFile;
use gpuacct_slurm::HookEnv;
use gpuacct_slurm::stdout_pattern::OfStep;

/// No more of a folder's names are looked at, and no more files that fit are compared.
const MAX_NAMES: usize = 20_000;
const MAX_MATCHES: usize = 256;
/// A file server's clock may lag by this much.
const CLOCK_SLACK_SECS: i64 = 2;

/// Gives the files that were written last.
pub fn latest(
    named: &[StepFile],
    env: &HookEnv,
    job: &Job,
    job_start: i64,
) -> Vec<(Role, Vec<Vec<u8>>)> {
    let latest = written(named, env, job, job_start).into_iter().take(MAX_STEP_FILES);
    // The task that failed first wrote its error first.
    latest.rev().map(|(role, path)| (role, vec![path.into_os_string().into_vec()])).collect()
}

/// Lists the files, the newest first. One that the job has not written to is an earlier job's.
pub fn written(
    named: &[StepFile],
    env: &HookEnv,
    job: &Job,
    job_start: i64,
) -> Vec<(Role, PathBuf)> {
    let mut found = Vec::new();
    for StepFile { line, pattern } in named.iter().rev() {
        let Some(pattern) = pattern.as_ref().and_then(|pattern| OfStep::new(pattern, env, job))
        else {
            continue;
        };
        for (path, task) in paths(&pattern) {
            let metadata = fs::metadata(&path).ok().filter(|metadata| metadata.len() > 0);
            let modified = metadata.map(|metadata| (metadata.mtime(), metadata.mtime_nsec()));
            if modified >= Some((job_start - CLOCK_SLACK_SECS, 0))
                && found.iter().all(|(_, _, other)| *other != path)
            {
                found.push((modified, Role::Step { script_line: *line, task }, path));
            }
        }
    }
    found.sort_by_key(|&(modified, ..)| std::cmp::Reverse(modified));
    found.into_iter().map(|(_, role, path)| (role, path)).collect()
}

fn paths(pattern: &OfStep) -> Vec<(PathBuf, Option<u32>)> {
    if let Some(path) = pattern.only_path() {
        return vec![(path.to_owned(), None)];
    }
    let entries =
        pattern.folder().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
    let fitting = entries.take(MAX_NAMES).flatten().filter_map(|entry| {
        let task = pattern.task_of(entry.file_name().as_bytes())?;
        Some((entry.path(), task))
    });
    fitting.take(MAX_MATCHES).collect()
}
