//! A running job's figures so far, for its owner and for root.
//!
//! The watcher answers each connection with one JSON value and hangs up. It reads nothing, and
//! works an answer out once a second at most, so an owner can't make root do anything else.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gpuacct_os::{at, files};
use gpuacct_record::{Job, JobId, Run, State, Tally};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::message::MAX_BYTES;

/// Users can enter this folder, unlike /run/gpuacct.
pub const FOLDER: &str = "/run/gpuacct-live";
const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// One node's part of a running job.
#[derive(Serialize, Deserialize)]
pub struct SoFar {
    pub job: Job,
    pub node: String,
    pub node_list: String,
    pub tally: Tally,
}

impl SoFar {
    /// `names` is the job's node list, and `known` the job as Slurm has it. Nodes that gave no part
    /// count as missing.
    pub fn merge(parts: Vec<Self>, names: &[String], known: Option<Job>) -> Option<Run> {
        let first = parts.first()?;
        let job = known.unwrap_or_else(|| first.job.clone());
        let record = Tally::merge_all(parts.into_iter().map(|part| part.tally)).whole_record(names);
        let elapsed_secs = record.gpuacct.start.zip(record.gpuacct.end).map(|(a, b)| b.abs_diff(a));
        Some(Run::of_record(
            Job { state: Some(State::Running), end: None, elapsed_secs, ..job },
            record,
        ))
    }

    /// Makes a run of this part, as if the job had this node only.
    pub fn alone(self, known: Option<Job>) -> Option<Run> {
        let names = [self.node.clone()];
        // Slurm's sizes are those of all nodes.
        let (nodes, node_list, gpus, cpus, mem_bytes) = Default::default();
        let known = known.map(|job| Job { nodes, node_list, gpus, cpus, mem_bytes, ..job });
        let mut run = Self::merge(vec![self], &names, known)?;
        run.record.gpuacct.missing.clear();
        Some(run)
    }
}

pub fn socket(job: JobId) -> PathBuf {
    Path::new(FOLDER).join(format!("{job}.sock"))
}

/// Lists the jobs that have a watcher on this node.
pub fn jobs() -> Vec<JobId> {
    let id = |path: PathBuf| path.file_stem()?.to_str()?.parse().ok();
    let mut ids: Vec<u32> = files::list(FOLDER.as_ref()).filter_map(id).collect();
    ids.sort_unstable();
    ids.into_iter().map(JobId).collect()
}

/// Asks the job's watcher on this node.
pub fn ask(job: JobId) -> Result<SoFar, Error> {
    Ok(serde_json::from_slice(&answer_of(job)?)?)
}

pub(crate) fn answer_of(job: JobId) -> Result<Vec<u8>, Error> {
    let (path, mut json) = (socket(job), Vec::new());
    let mut read = || {
        // A blocking connect would wait for good on a watcher whose queue is full.
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let watcher =
            UnixStream::from(socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?);
        socket::connect(watcher.as_raw_fd(), &UnixAddr::new(&path)?)?;
        watcher.set_nonblocking(false)?;
        watcher.set_read_timeout(Some(ANSWER_LIMIT))?;
        // A node list alone can be as long as a message.
        watcher.take(2 * u64::from(MAX_BYTES)).read_to_end(&mut json)
    };
    read().map_err(at(&path))?;
    Ok(json)
}
