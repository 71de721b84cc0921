//! The names that Slurm gives the output of a batch job and of its steps.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use gpuacct_record::Job;

use crate::{Error, HookEnv, hostlist};

/// This limit of Linux bounds both the pattern and the result.
pub const MAX_BYTES: usize = libc::PATH_MAX as usize;
const MAX_WIDTH: usize = 10;
/// What Slurm prints for `%a` outside an array.
const NO_TASK: u32 = 4_294_967_294;

/// Gives the batch job's own pattern, or Slurm's default.
pub fn of_job<'a>(env: &'a HookEnv, job: &Job) -> &'a [u8] {
    match (&env.stdout_pattern, job.array_task) {
        (Some(pattern), _) => pattern,
        (None, Some(_)) => b"slurm-%A_%a.out",
        (None, None) => b"slurm-%j.out",
    }
}

/// Expands the pattern as each Slurm release would, the newest first. `%b` came with 24.11, and
/// `%r` and `%S` with 25.11. `%N` is the node's name, and in earlier releases the short host name.
pub fn candidates(
    pattern: &[u8],
    env: &HookEnv,
    job: &Job,
    host_name: &str,
) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for unknown_letters in [b"".as_slice(), b"rS", b"rSb"] {
        for host in [&env.node, host_name.split('.').next().unwrap_or_default()] {
            let known = |letter, width| {
                wildcard(letter, width, env, job, host)
                    .filter(|_| !unknown_letters.contains(&letter))
            };
            let path = expand(pattern, env, known)?;
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

/// The name of a file of srun's, in which the step, the task and the node are left open.
pub struct OfStep {
    /// An open place is a NUL byte and the wildcard's letter.
    path: PathBuf,
    nodes: Vec<String>,
}

impl OfStep {
    pub fn new(pattern: &str, env: &HookEnv, job: &Job) -> Option<Self> {
        let open = |letter, width| match letter {
            b's' | b't' | b'n' | b'N' => Some(format!("\0{}", char::from(letter))),
            b'J' => Some(format!("{}.\0s", wildcard(b'j', width, env, job, "")?)),
            _ => wildcard(letter, width, env, job, ""),
        };
        let path =
            expand(pattern.as_bytes(), env, open).ok().filter(|_| !pattern.contains('\0'))?;
        Some(Self { path, nodes: hostlist::expand(&env.node_list).unwrap_or_default() })
    }

    /// Gives the path if nothing in it is open.
    pub fn only_path(&self) -> Option<&Path> {
        Some(self.path.as_path()).filter(|path| !path.as_os_str().as_bytes().contains(&0))
    }

    pub fn folder(&self) -> Option<&Path> {
        self.path.parent()
    }

    /// If a file of that name fits, this gives the task in its name, if there is one.
    pub fn task_of(&self, name: &[u8]) -> Option<Option<u32>> {
        let mut parts = self.path.file_name()?.as_bytes().split(|&byte| byte == 0);
        let (mut rest, mut task) = (name.strip_prefix(parts.next()?)?, None);
        for (&letter, after) in parts.filter_map(<[u8]>::split_first) {
            let length = if letter == b'N' {
                let is_node = |node: &&String| {
                    rest.strip_prefix(node.as_bytes()).is_some_and(|rest| rest.starts_with(after))
                };
                self.nodes.iter().filter(is_node).map(String::len).max()?
            } else {
                Some(rest.iter().take_while(|byte| byte.is_ascii_digit()).count())
                    .filter(|&digits| digits > 0)?
            };
            if letter == b't' {
                task = str::from_utf8(&rest[..length]).ok()?.parse().ok();
            }
            rest = rest[length..].strip_prefix(after)?;
        }
        rest.is_empty().then_some(task)
    }
}

/// A relative name is taken from the job's folder.
fn expand(
    pattern: &[u8],
    env: &HookEnv,
    wildcard: impl Fn(u8, usize) -> Option<String>,
) -> Result<PathBuf, Error> {
    if pattern.len() > MAX_BYTES {
        return Err(Error::PatternTooLong);
    }
    let mut name = Vec::new();
    let mut rest = pattern;
    if pattern.contains(&b'\\') {
        name = without_escapes(std::mem::take(&mut rest));
    }
    while let Some((&first, after)) = rest.split_first() {
        rest = after;
        let digits = after.iter().take_while(|b| b.is_ascii_digit()).count();
        let value = (after.get(digits).filter(|_| first == b'%'))
            .and_then(|&letter| wildcard(letter, width(&after[..digits])));
        match value {
            Some(value) => {
                name.extend(value.bytes());
                rest = &after[digits + 1..];
            }
            None => name.push(first),
        }
        if name.len() > MAX_BYTES {
            return Err(Error::PatternTooLong);
        }
    }
    let path = |bytes| PathBuf::from(OsString::from_vec(bytes));
    Ok(path(env.work_dir.clone()).join(path(name)))
}

/// A backslash anywhere turns all expansion off. Two of them stand for one.
fn without_escapes(pattern: &[u8]) -> Vec<u8> {
    let mut escaped = false;
    let keep = |byte: &u8| {
        escaped = *byte == b'\\' && !escaped;
        !escaped
    };
    pattern.iter().copied().filter(keep).collect()
}

fn width(digits: &[u8]) -> usize {
    let append = |width: usize, digit: &u8| (width * 10 + usize::from(digit - b'0')).min(MAX_WIDTH);
    digits.iter().fold(0, append)
}

fn wildcard(letter: u8, width: usize, env: &HookEnv, job: &Job, host: &str) -> Option<String> {
    let padded = |number: u32| Some(format!("{number:0width$}"));
    let task = job.array_task.map_or(NO_TASK, |task| task.task);
    match letter {
        b'%' if width == 0 => Some("%".to_owned()),
        b'A' => padded(job.array_task.map_or(job.id, |task| task.array).0),
        b'a' => padded(task),
        b'b' => padded(task % 10),
        b'J' | b'j' => padded(job.id.0),
        b'N' => Some(host.to_owned()),
        b'n' | b't' => padded(0),
        b'r' => padded(env.restarts?),
        b'S' => env.sluid.clone(),
        b's' => Some("batch".to_owned()),
        b'u' => Some(job.user.clone()),
        b'x' => job.name.clone(),
        _ => None,
    }
}
