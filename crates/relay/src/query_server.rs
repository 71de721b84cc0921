//! Answers the users of this host. The kernel says who asks, and they can ask only to see figures.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpuacct_os::{at, files};
use gpuacct_protocol::live;
use gpuacct_protocol::relay::{self, Heading, Question};
use gpuacct_protocol::running::{Held, PackedFigures};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::Error;
use crate::board::Board;
use crate::failures::Failures;
use crate::rights::Rights;

const MAX_QUESTION_BYTES: u64 = 256 << 10;
const MAX_CALLS: usize = 64;
const MAX_CALLS_OF_A_USER: usize = 4;
/// A call ends after this long, however slowly its caller writes or reads.
const CALL_LIMIT: Duration = Duration::from_secs(20);

pub fn listen() -> Result<UnixListener, Error> {
    let path = relay::question_socket();
    let listen = || {
        files::make_public_folder(live::FOLDER.as_ref())?;
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).map(|()| listener)
    };
    Ok(listen().map_err(at(&path))?)
}

pub fn serve(listener: &UnixListener, board: &Mutex<Board>, failures: &Failures, rights: &Rights) {
    thread::scope(|scope| {
        let mut calls = Vec::<(u32, thread::ScopedJoinHandle<_>)>::new();
        for stream in listener.incoming().flatten() {
            let Ok(uid) = getsockopt(&stream, PeerCredentials).map(|peer| peer.uid()) else {
                continue;
            };
            let mut call = Call { stream, ends: Instant::now() + CALL_LIMIT };
            calls.retain(|(_, thread)| !thread.is_finished());
            let own = calls.iter().filter(|(caller, _)| *caller == uid).count();
            if own >= MAX_CALLS_OF_A_USER || (calls.len() >= MAX_CALLS && uid != 0) {
                let _ = refuse(
                    &mut call,
                    format!(
                        "it answers {MAX_CALLS_OF_A_USER} calls of a user at once, and {MAX_CALLS} in all; try again"
                    ),
                );
            } else if let Ok(thread) = thread::Builder::new()
                .spawn_scoped(scope, move || answer(call, uid, board, failures, rights))
            {
                calls.push((uid, thread));
            }
        }
    })
}

fn refuse(call: &mut Call, why: String) -> io::Result<()> {
    let heading = serde_json::to_string(&Heading { refusal: Some(why), ..Heading::default() })?;
    call.write_all(format!("{heading}\n").as_bytes())
}

fn answer(
    mut call: Call,
    uid: u32,
    board: &Mutex<Board>,
    failures: &Failures,
    rights: &Rights,
) -> io::Result<()> {
    let mut line = Vec::new();
    BufReader::new((&mut call).take(MAX_QUESTION_BYTES)).read_until(b'\n', &mut line)?;
    let Ok(Question { everyones, jobs }) = serde_json::from_slice(&line) else {
        return refuse(
            &mut call,
            format!("a question is one line of JSON, of {} KiB at most", MAX_QUESTION_BYTES >> 10),
        );
    };
    let (sight, wanted) = (rights.of(uid), BTreeSet::from_iter(jobs));
    let has_everyones =
        sight.role.is_staff || (everyones && sight.doubt.is_none() && rights.are_jobs_public());
    let is_shown = |reading: &&PackedFigures| {
        let is_coordinated =
            reading.account.as_ref().is_some_and(|name| sight.role.accounts.contains(name));
        (has_everyones || reading.uid == uid || is_coordinated)
            && (wanted.is_empty() || wanted.contains(&reading.job))
    };
    let nodes = board.lock().unwrap_or_else(PoisonError::into_inner).copy();
    let mut by_job = BTreeMap::<_, Vec<Held>>::new();
    for posted in &nodes {
        let held_ms = posted.at.elapsed().as_millis() as u64;
        for reading in posted.jobs.iter().filter(is_shown) {
            // An id may have been another user's a moment ago.
            by_job.entry((reading.job, reading.uid)).or_default().push((held_ms, &reading.packed));
        }
    }
    let mut failed_gpus = failures.all();
    failed_gpus.iter_mut().filter(|_| !has_everyones).for_each(|gpu| gpu.jobs.clear());
    let heading = Heading {
        refusal: None,
        jobs: by_job.len(),
        has_everyones,
        accounts: sight.role.accounts.clone(),
        doubt: sight.doubt.clone(),
        failed_gpus,
    };
    let mut out = BufWriter::with_capacity(64 << 10, call);
    serde_json::to_writer(&mut out, &heading)?;
    for parts in by_job.values() {
        out.write_all(b"\n")?;
        serde_json::to_writer(&mut out, parts)?;
    }
    out.write_all(b"\n").and_then(|()| out.flush())
}

/// A connection with one deadline for all its reads and writes.
struct Call {
    stream: UnixStream,
    ends: Instant,
}

impl Call {
    fn time_left(&self) -> io::Result<Option<Duration>> {
        self.ends
            .checked_duration_since(Instant::now())
            .map(Some)
            .ok_or(io::ErrorKind::TimedOut.into())
    }
}

impl Read for Call {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.time_left()?)?;
        self.stream.read(into)
    }
}

impl Write for Call {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left()?)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
