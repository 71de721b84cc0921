//! Runs a program under a deadline. All that may hang or crash runs this way.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::Error;

/// `scontrol show job` prints about 1.5 KiB for each task of an array.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// Feeds the program `input` and returns what it prints. Past `limit` it is killed.
pub fn run(command: &mut Command, input: &[u8], limit: Duration) -> Result<Vec<u8>, Error> {
    run_with_own_stdout(command.stdout(Stdio::piped()), input, limit)
}

/// Works like [`run`], but keeps the standard output that the caller has set.
pub fn run_with_own_stdout(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
) -> Result<Vec<u8>, Error> {
    let program = Path::new(command.get_program()).file_name();
    let program = program.unwrap_or_default().display().to_string();
    let deadline = Instant::now() + limit;
    let spawned = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let outcome = spawned.and_then(|mut child| {
        let outcome = exchange(&mut child, input, deadline)
            .and_then(|output| Ok((wait_until(&mut child, deadline)?, output)));
        if outcome.is_err() {
            kill(child);
        }
        outcome
    });
    match outcome {
        Ok((status, [stdout, _])) if status.success() => Ok(stdout),
        Ok((status, [_, stderr])) => {
            let stderr = String::from_utf8_lossy(&stderr);
            let message = stderr.lines().last().map_or(status.to_string(), str::to_owned);
            Err(Error::Failed { program, message })
        }
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            Err(Error::TimedOut { program, limit })
        }
        Err(source) => Err(Error::Run { program, source }),
    }
}

/// Kills the child and waits only briefly, because a process that is stuck in the kernel outlives
/// the signal. A child that leads a process group is killed with all of it.
pub fn kill(mut child: Child) {
    // Once the child is reaped, its id may be another's.
    if matches!(child.try_wait(), Ok(None)) {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    }
    let _ = child.kill();
    let _ = wait_until(&mut child, Instant::now() + Duration::from_millis(200));
}

pub fn wait_until(child: &mut Child, deadline: Instant) -> io::Result<std::process::ExitStatus> {
    let exit = pidfd_open(Pid::from_child(child), PidfdFlags::empty()).ok();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if Instant::now() >= deadline {
            return Err(ErrorKind::TimedOut.into());
        }
        // Linux before 5.3 has no pidfd to wake the loop.
        let mut fds =
            Vec::from_iter(exit.as_ref().map(|fd| PollFd::new(fd.as_fd(), PollFlags::POLLIN)));
        poll_until(
            &mut fds,
            if exit.is_some() { deadline } else { Instant::now() + Duration::from_millis(2) },
        )?;
    }
}

/// Waits until one of `fds` is ready, or until the deadline.
pub fn poll_until(fds: &mut [PollFd], deadline: Instant) -> io::Result<()> {
    // The wait is rounded up, or the last millisecond would be a busy loop.
    let wait = deadline.saturating_duration_since(Instant::now()) + Duration::from_micros(999);
    match poll(fds, PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX)) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Waits until `fd` can be read or is closed. Past the deadline it fails with `TimedOut`.
pub fn wait_for_input(fd: BorrowedFd, deadline: Instant) -> io::Result<()> {
    let mut fds = [PollFd::new(fd, PollFlags::POLLIN)];
    while fds[0].any() != Some(true) {
        if Instant::now() >= deadline {
            return Err(ErrorKind::TimedOut.into());
        }
        poll_until(&mut fds, deadline)?;
    }
    Ok(())
}

pub fn non_blocking(pipe: impl Into<OwnedFd>) -> io::Result<std::fs::File> {
    let fd = pipe.into();
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(fd.into())
}

/// Appends what can be read now. Returns true at the end of the stream.
pub fn read_available(from: &mut impl Read, into: &mut Vec<u8>) -> io::Result<bool> {
    let room = MAX_OUTPUT_BYTES.saturating_sub(into.len());
    match from.take(room as u64).read_to_end(into) {
        Ok(_) if into.len() >= MAX_OUTPUT_BYTES => Err(io::Error::other("too much output")),
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        Err(error) => Err(error),
    }
}

fn exchange(child: &mut Child, mut input: &[u8], deadline: Instant) -> io::Result<[Vec<u8>; 2]> {
    let mut stdin = child.stdin.take().map(non_blocking).transpose()?;
    let mut pipes = [
        child.stdout.take().map(non_blocking).transpose()?,
        child.stderr.take().map(non_blocking).transpose()?,
    ];
    let mut outputs = [Vec::new(), Vec::new()];
    loop {
        match stdin.as_mut().map(|pipe| pipe.write(input)) {
            Some(Ok(written)) if written < input.len() => input = &input[written..],
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            _ => stdin = None,
        }
        for (slot, output) in pipes.iter_mut().zip(&mut outputs) {
            if let Some(pipe) = slot
                && read_available(pipe, output)?
            {
                *slot = None;
            }
        }
        let readable = pipes.iter().flatten().map(|pipe| (pipe, PollFlags::POLLIN));
        let writable = stdin.iter().map(|pipe| (pipe, PollFlags::POLLOUT));
        let mut fds: Vec<_> = (readable.chain(writable))
            .map(|(pipe, events)| PollFd::new(pipe.as_fd(), events))
            .collect();
        if fds.is_empty() {
            return Ok(outputs);
        }
        if Instant::now() >= deadline {
            return Err(ErrorKind::TimedOut.into());
        }
        poll_until(&mut fds, deadline)?;
    }
}
