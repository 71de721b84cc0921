//! Finds the files that a job's sruns have written. This runs as the user.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
    let mut found = Vec::new();
    for file in named.iter().rev() {
        let fitting = paths(file, env, job).map(|(paths, _)| paths).unwrap_or_default();
        for (path, task) in fitting.into_iter().take(MAX_MATCHES) {
            let modified = written_at(&path, job_start);
            if modified.is_some() && found.iter().all(|(_, _, other)| *other != path) {
                found.push((modified, Role::Step { script_line: file.line, task }, path));
            }
        }
    }
    found.sort_by_key(|&(modified, ..)| std::cmp::Reverse(modified));
    // The task that failed first wrote its error first.
    let latest = found.into_iter().take(MAX_STEP_FILES).rev();
    latest.map(|(_, role, path)| (role, vec![path.into_os_string().into_vec()])).collect()
}

/// Gives all the files, or else the line of an srun whose files can't all be found.
pub fn all(
    named: &[StepFile],
    env: &HookEnv,
    job: &Job,
    job_start: i64,
) -> Result<Vec<PathBuf>, u32> {
    let mut found = Vec::new();
    for file in named.iter().filter(|file| !file.is_in_doubt) {
        let Some((fitting, true)) = paths(file, env, job) else { return Err(file.line) };
        found.extend(fitting.into_iter().map(|(path, _)| path));
    }
    found.retain(|path| written_at(path, job_start).is_some());
    Ok(found)
}

/// A file that the job has not written to is an earlier job's.
fn written_at(path: &Path, job_start: i64) -> Option<(i64, i64)> {
    let metadata = fs::metadata(path).ok().filter(|metadata| metadata.len() > 0)?;
    let modified = (metadata.mtime(), metadata.mtime_nsec());
    (modified >= (job_start - CLOCK_SLACK_SECS, 0)).then_some(modified)
}

/// A path that fits a pattern, and the task in its name.
type Match = (PathBuf, Option<u32>);

/// Also says whether those are all. It gives `None` if the name or the folder is unknown.
fn paths(file: &StepFile, env: &HookEnv, job: &Job) -> Option<(Vec<Match>, bool)> {
    let pattern = OfStep::new(file.pattern.as_ref()?, env, job)?;
    if let Some(path) = pattern.only_path() {
        return Some((vec![(path.to_owned(), None)], true));
    }
    let mut entries = match fs::read_dir(pattern.folder()?) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Some((Vec::new(), true)),
        entries => entries.ok()?,
    };
    let fitting = entries.by_ref().take(MAX_NAMES).flatten().filter_map(|entry| {
        let task = pattern.task_of(entry.file_name().as_bytes())?;
        Some((entry.path(), task))
    });
    Some((fitting.collect(), entries.next().is_none()))
}
