//! A running job's figures so far, for its owner and for root.
//!
//! The watcher answers each connection with one JSON value and hangs up. It reads nothing, and
//! works an answer out once a second at most, so an owner can't make root do anything else.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gpuacct_record::{Booking, Job, JobId, Run, Tally};
use gpuacct_slurm::hostlist;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{
    self, AddressFamily, SockFlag, SockType, UnixAddr, getsockopt, sockopt::PeerCredentials,
};
use serde::{Deserialize, Serialize};

use crate::message::MAX_BYTES;
use crate::{Error, at, files, log};

/// Unlike /run/gpuacct, users can enter it.
const FOLDER: &str = "/run/gpuacct-live";
const REST: Duration = Duration::from_secs(1);
const MAX_ANSWERS_AT_ONCE: usize = 16;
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
    /// `known` is the job as Slurm has it. Nodes that gave no part count as missing.
    pub fn merge(parts: Vec<Self>, known: Option<Run>) -> Option<Run> {
        let names = hostlist::expand(&parts.first()?.node_list).ok()?;
        Self::to_run(parts, &names, known)
    }

    /// As if the job had this node only.
    pub fn alone(self, known: Option<Run>) -> Option<Run> {
        let names = [self.node.clone()];
        // Slurm's cores and memory are those of all nodes.
        let booking =
            |run: Run| Run { booking: Booking { id: run.booking.id, ..Booking::default() }, ..run };
        let mut run = Self::to_run(vec![self], &names, known.map(booking))?;
        run.record.gpuacct.missing.clear();
        Some(run)
    }

    fn to_run(parts: Vec<Self>, names: &[String], known: Option<Run>) -> Option<Run> {
        let Run { job, booking, .. } =
            known.unwrap_or(Run { job: parts.first()?.job.clone(), ..Run::default() });
        let record = Tally::merge_all(parts.into_iter().map(|it| it.tally)).whole_record(names);
        let elapsed_secs = record.gpuacct.start.zip(record.gpuacct.end).map(|(a, b)| b.abs_diff(a));
        let booking = Booking { state: Some("RUNNING".to_owned()), elapsed_secs, ..booking };
        Some(Run::of_record(Job { end: None, ..job }, booking, record))
    }
}

fn socket(job: JobId) -> PathBuf {
    Path::new(FOLDER).join(format!("{job}.sock"))
}

/// The jobs that have a watcher on this node.
pub fn jobs() -> Vec<JobId> {
    let id = |path: PathBuf| path.file_stem()?.to_str()?.parse().ok();
    let mut ids: Vec<u32> = files::list(FOLDER.as_ref()).filter_map(id).collect();
    ids.sort_unstable();
    ids.into_iter().map(JobId).collect()
}

/// Asks the job's watcher on this node.
pub fn ask(job: JobId) -> Result<SoFar, Error> {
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
    Ok(serde_json::from_slice(&json)?)
}

pub(crate) struct Window {
    job: JobId,
    owner: u32,
    listener: Option<UnixListener>,
    rests_until: Instant,
}

impl Window {
    pub fn closed(job: JobId, owner: u32) -> Self {
        Self { job, owner, listener: None, rests_until: Instant::now() }
    }

    pub fn open(&mut self) {
        let path = socket(self.job);
        let listen = || {
            files::make_public_folder(FOLDER.as_ref())?;
            let _ = fs::remove_file(&path);
            let listener = UnixListener::bind(&path)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
            chown(&path, Some(self.owner), None)?;
            listener.set_nonblocking(true)?;
            Ok::<_, io::Error>(listener)
        };
        self.listener = log::or_log(self.job, "listen for `show --live`", listen());
    }

    /// While it rests, this is when to look again.
    pub fn deadline(&self) -> Option<Instant> {
        (self.rests_until > Instant::now()).then_some(self.rests_until)
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        let listener = self.listener.as_ref().filter(|_| self.deadline().is_none())?;
        Some(PollFd::new(listener.as_fd(), PollFlags::POLLIN))
    }

    /// Those who wait for an answer and may have it.
    pub fn callers(&mut self) -> Vec<UnixStream> {
        let listeners = self.listener.iter().filter(|_| self.deadline().is_none());
        let callers = listeners.flat_map(|it| it.incoming().map_while(Result::ok));
        let mut callers: Vec<_> = callers.take(MAX_ANSWERS_AT_ONCE).collect();
        if !callers.is_empty() {
            self.rests_until = Instant::now() + REST;
        }
        let uid = |caller: &UnixStream| getsockopt(caller, PeerCredentials).map(|it| it.uid());
        callers.retain(|caller| uid(caller).is_ok_and(|uid| uid == 0 || uid == self.owner));
        callers
    }

    /// Also removes the socket of a watcher that died.
    pub fn close(&mut self) {
        self.listener = None;
        let _ = fs::remove_file(socket(self.job));
    }
}

/// Never waits for a caller who doesn't read.
pub(crate) fn answer(callers: Vec<UnixStream>, so_far: &SoFar) {
    let json = serde_json::to_vec(so_far).expect("plain data always serialises");
    for mut caller in callers {
        let _ = caller.set_nonblocking(true).and_then(|()| caller.write_all(&json));
    }
}
