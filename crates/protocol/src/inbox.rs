//! A socket for messages, in a folder that only root can enter. No slow sender holds up its reader.

use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use gpuacct_os::child::poll_until;
use gpuacct_os::{at, files, log};
use gpuacct_record::JobId;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::frame::{self, Refusal};
use crate::message::Message;

/// A sender that is silent for this long in the middle of a message loses its connection.
const READ_LIMIT: Duration = Duration::from_secs(2);
/// A user who floods the socket must neither hold the watcher nor fill the log.
const MAX_MESSAGES_AT_ONCE: usize = 256;
const MAX_REFUSALS_LOGGED: u64 = 8;

/// If the socket can't be made, as under a read-only /run, nothing ever arrives.
pub struct Inbox<M = Message> {
    job: Option<JobId>,
    path: PathBuf,
    /// The number is the socket's inode, which tells it from a later attempt's.
    socket: Option<(UnixListener, u64)>,
    arriving: Vec<Arriving>,
    refusals: u64,
    kind: PhantomData<M>,
}

/// A connection whose message is not whole yet.
struct Arriving {
    connection: UnixStream,
    frame: Vec<u8>,
    due: Instant,
}

impl Inbox {
    /// Takes the path over from an earlier attempt's watcher.
    pub fn open(job: JobId, path: PathBuf) -> Self {
        let socket = log::or_log(job, "listen", listen(&path).map_err(at(&path)));
        Self::new(Some(job), path, socket)
    }
}

impl<M: DeserializeOwned> Inbox<M> {
    /// Opens an inbox that is no job's.
    pub fn at(path: PathBuf) -> Result<Self, Error> {
        let socket = listen(&path).map_err(at(&path))?;
        Ok(Self::new(None, path, Some(socket)))
    }

    fn new(job: Option<JobId>, path: PathBuf, socket: Option<(UnixListener, u64)>) -> Self {
        Self { job, path, socket, arriving: Vec::new(), refusals: 0, kind: PhantomData }
    }

    pub fn is_listening(&self) -> bool {
        self.socket.is_some()
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let listener = self.listener().map(AsFd::as_fd);
        let connections = self.arriving.iter().map(|arriving| arriving.connection.as_fd());
        listener.into_iter().chain(connections).map(|fd| PollFd::new(fd, PollFlags::POLLIN))
    }

    /// When a silent sender is next due to be dropped.
    pub fn deadline(&self) -> Option<Instant> {
        self.arriving.iter().map(|arriving| arriving.due).min()
    }

    /// Returns when there may be something to take, and at the deadline at the latest.
    pub fn wait(&self, deadline: Instant) {
        let deadline = self.deadline().map_or(deadline, |due| due.min(deadline));
        let _ = poll_until(&mut self.poll_fds().collect::<Vec<_>>(), deadline);
    }

    /// Takes the messages that are whole by now, each with its connection. It never waits.
    pub fn take(&mut self) -> Vec<(M, UnixStream)> {
        let incoming = self.listener().into_iter().flat_map(UnixListener::incoming);
        let room = MAX_MESSAGES_AT_ONCE - self.arriving.len();
        for connection in incoming.map_while(Result::ok).take(room).collect::<Vec<_>>() {
            match Arriving::accept(connection) {
                Ok(arriving) => self.arriving.push(arriving),
                Err(refusal) => self.refuse(refusal),
            }
        }
        let mut messages = Vec::new();
        for mut arriving in std::mem::take(&mut self.arriving) {
            match arriving.read() {
                Ok(Some(message)) => messages.push((message, arriving.connection)),
                Ok(None) => self.arriving.push(arriving),
                Err(refusal) => self.refuse(refusal),
            }
        }
        messages
    }

    /// Removes the socket, so that senders fail and turn elsewhere. Those that have connected
    /// already think that their message has arrived, so this waits for them and returns what they sent.
    pub fn close(&mut self) -> Vec<(M, UnixStream)> {
        self.unlink();
        let mut messages = self.take();
        while let Some(due) = self.deadline() {
            self.wait(due);
            messages.extend(self.take());
        }
        messages
    }

    /// There is none while too many connections are open.
    fn listener(&self) -> Option<&UnixListener> {
        let (listener, _) = self.socket.as_ref()?;
        (self.arriving.len() < MAX_MESSAGES_AT_ONCE).then_some(listener)
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.refusals += 1;
        if self.refusals <= MAX_REFUSALS_LOGGED {
            let job = self.job.map(|job| format!("job {job}: ")).unwrap_or_default();
            log::warn(format_args!("{job}{}", Error::from(refusal)));
        }
    }
}

impl<M> Inbox<M> {
    fn unlink(&self) {
        let Some((_, own)) = self.socket else { return };
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == own) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl<M> Drop for Inbox<M> {
    fn drop(&mut self) {
        self.unlink();
    }
}

impl Arriving {
    /// The watcher runs as root, and so must whoever connects.
    fn accept(connection: UnixStream) -> Result<Self, Refusal> {
        let peer = getsockopt(&connection, PeerCredentials).map_err(io::Error::from)?;
        if peer.uid() != geteuid().as_raw() {
            return Err(Refusal::Stranger(peer.uid()));
        }
        connection.set_nonblocking(true)?;
        Ok(Self { connection, frame: Vec::new(), due: Instant::now() + READ_LIMIT })
    }

    /// Gives `None` while more of the message may still come.
    fn read<M: DeserializeOwned>(&mut self) -> Result<Option<M>, Refusal> {
        let had = self.frame.len();
        let read = frame::read_more(&mut self.connection, &mut self.frame);
        if self.frame.len() > had {
            self.due = Instant::now() + READ_LIMIT;
        }
        match read {
            Err(Refusal::CutShort(error))
                if error.kind() == io::ErrorKind::WouldBlock && Instant::now() < self.due =>
            {
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}

fn listen(path: &Path) -> io::Result<(UnixListener, u64)> {
    files::make_folder(path.parent().unwrap_or(path))?;
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true)?;
    Ok((listener, fs::metadata(path)?.ino()))
}
