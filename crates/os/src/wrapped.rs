//! Runs a command as if this process were not in between: it gets each signal once, and its ending
//! becomes ours.
//!
//! A signal for the whole process group, such as Ctrl-C, reaches the command by itself, and one for
//! this process alone must be passed on. The kernel doesn't say which it was. So a *witness* stands
//! in the group with all signals blocked, and what is pending for it went to the group.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, dup2_stdin, dup2_stdout, getpgid, getpgrp};
use procfs::process::Status;
use rustix::process::{WaitOptions, waitpid};

use crate::child::poll_until;
use crate::{processes, read, sys};

const STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
/// A sender that goes through processes one by one has reached the witness by then.
const SENDER_DONE: Duration = Duration::from_millis(200);

/// While this lives, no signal disturbs this thread, or the threads and children that it starts.
pub struct Blocked(SigSet);

impl Blocked {
    pub fn all() -> Self {
        Self(SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).unwrap_or(SigSet::empty()))
    }

    /// Runs the command to its end. `witness` must make a process that ends when its input does.
    /// This process gives up its standard input and output to the command.
    pub fn run(
        &self,
        mut command: Command,
        witness: fn() -> Command,
    ) -> io::Result<(u32, ExitStatus)> {
        let signals = incoming()?;
        sys::start_as_if_directly(&mut command, self.0);
        let id = command.spawn()?.id();
        // A reader must see the end of the output when the command closes it.
        if let Ok(nothing) = File::options().read(true).write(true).open("/dev/null") {
            let _ = (dup2_stdin(&nothing), dup2_stdout(&nothing));
        }
        Ok((id, pass_on(&signals, id as i32, Witness::new(witness))?))
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        let _ = self.0.thread_set_mask();
    }
}

/// Forgets the pending signals, which were meant for a command that has ended.
pub fn discard_signals() {
    if let Ok(signals) = incoming() {
        while let Ok(Some(_)) = signals.read_signal() {}
    }
}

fn incoming() -> nix::Result<SignalFd> {
    SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

fn pass_on(signals: &SignalFd, pid: i32, mut witness: Witness) -> io::Result<ExitStatus> {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
    let (mut is_stopped, mut told_to_stop, mut renew_at) = (false, None, None);
    loop {
        while let Some((_, status)) = waitpid(rustix::process::Pid::from_raw(pid), options)? {
            if status.exited() || status.signaled() {
                return Ok(ExitStatus::from_raw(status.as_raw()));
            }
            is_stopped = status.stopped();
        }
        // A shell waits for this process to stop, and that must not be before the command has. It
        // names the signal, so the same one is used. A second that comes before this process has
        // run again is therefore not passed on.
        if let Some(signal) = told_to_stop.take_if(|_| is_stopped) {
            sys::obey(signal);
        }
        let mut fds = [PollFd::new(signals.as_fd(), PollFlags::POLLIN)];
        let _ = match renew_at {
            Some(time) => poll_until(&mut fds, time).map(drop).ok(),
            None => poll(&mut fds, PollTimeout::NONE).map(drop).ok(),
        };
        let Ok(Some(signal)) = signals.read_signal() else {
            renew_at.take_if(|time| *time <= Instant::now()).map(|_| witness.renew());
            continue;
        };
        let signal = signal.ssi_signo as i32;
        if signal == libc::SIGCHLD {
            continue;
        }
        let is_in_group = getpgid(Some(Pid::from_raw(pid))) == Ok(getpgrp());
        if !(witness.saw(signal) && is_in_group) {
            sys::send_signal(pid, signal);
            renew_at = Some(Instant::now() + SENDER_DONE);
        }
        if STOPS.contains(&signal) || signal == libc::SIGCONT {
            told_to_stop = (signal != libc::SIGCONT).then_some(signal);
        }
    }
}

struct Witness {
    make: fn() -> Command,
    child: Option<Child>,
    /// One bit for each signal that it got, and that this process has not dealt with yet.
    seen: u64,
}

impl Witness {
    fn new(make: fn() -> Command) -> Self {
        let mut witness = Self { make, child: None, seen: 0 };
        witness.renew();
        witness
    }

    /// Linux signals a group's newest member first, so the witness has a signal before we do.
    fn saw(&mut self, signal: i32) -> bool {
        if self.child.as_ref().is_some_and(|child| pending(child) != 0) {
            self.seen |= self.renew();
        }
        let bit = 1 << (signal - 1);
        let seen = self.seen & bit != 0;
        self.seen &= !bit;
        seen
    }

    /// Only a new witness can tell the same signal again. This gives what the old one had.
    fn renew(&mut self) -> u64 {
        let mut command = (self.make)();
        let new = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let old = std::mem::replace(&mut self.child, new.ok());
        old.map_or(0, |mut old| {
            let had = pending(&old);
            let _ = (old.kill(), old.wait());
            had
        })
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.child.as_mut().map(|child| (child.kill(), child.wait()));
    }
}

fn pending(child: &Child) -> u64 {
    let status: Option<Status> = read::parsed(&processes::file_of(child.id(), "status"));
    status.map_or(0, |status| status.shdpnd)
}

/// Ends this process in the way that the command ended.
pub fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // The command's core dump must not be overwritten with ours.
        let _ = nix::sys::prctl::set_dumpable(false);
        sys::obey(signal);
    }
    // The first process of a container can't signal itself.
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}
