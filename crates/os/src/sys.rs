//! This crate's unsafe system calls.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};

use crate::files;

/// Linux passes at most this many in one message. With room for all, none can arrive unnoticed and
/// stay open.
const MAX_DESCRIPTORS: usize = 253;
const USER_QUOTA: libc::c_int = 0;

/// Sheds what a process inherits from slurmd, which kills a hook's process group and waits for its
/// pipes to close. Call it first in `main`, before anything is opened.
pub fn detach() {
    let _ = nix::unistd::setsid();
    let _ = std::env::set_current_dir("/");
    let _ = SigSet::empty().thread_set_mask();
    // slurmd is exempt from the OOM killer, and this process would inherit that. It should be
    // killed before any job is.
    let _ = std::fs::write("/proc/self/oom_score_adj", "0");
    let number = |path: std::path::PathBuf| path.file_name()?.to_str()?.parse::<i32>().ok();
    let open: Vec<_> = files::list("/proc/self/fd".as_ref()).filter_map(number).collect();
    // SAFETY: nothing in this process owns those descriptors yet, and no handler is installed.
    unsafe {
        let _ = signal(Signal::SIGCHLD, SigHandler::SigDfl);
        for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
            libc::close(descriptor);
        }
    }
}

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor can see what was inherited.
static INHERITED_IGNORING_SIGPIPE: AtomicBool = AtomicBool::new(false);
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_sigpipe;

extern "C" fn note_sigpipe() {
    // SAFETY: the struct is plain numbers, and without a new action the call changes nothing.
    let action = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    INHERITED_IGNORING_SIGPIPE.store(action == libc::SIG_IGN, Ordering::Relaxed);
}

/// Has the command start with that signal mask, and with SIGCHLD as this process inherited it. Since
/// SIGKILL can't be passed on, the command dies when this thread does.
pub(crate) fn start_as_if_directly(command: &mut Command, mask: SigSet) {
    // SAFETY: no handler is a function, and the closure makes only system calls.
    unsafe {
        // While it is ignored, no child's status can be had.
        let inherited = signal(Signal::SIGCHLD, SigHandler::SigDfl)
            .is_ok_and(|handler| matches!(handler, SigHandler::SigIgn));
        command.pre_exec(move || {
            if inherited {
                signal(Signal::SIGCHLD, SigHandler::SigIgn)?;
            }
            if INHERITED_IGNORING_SIGPIPE.load(Ordering::Relaxed) {
                signal(Signal::SIGPIPE, SigHandler::SigIgn)?;
            }
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            Ok(mask.thread_set_mask()?)
        });
    }
}

/// Sends any signal. nix knows no real-time signals.
pub(crate) fn send_signal(pid: i32, signal: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid, signal) };
}

/// Lets a signal do to this process what it does by default, even if it is blocked.
pub(crate) fn obey(signal: i32) {
    // SAFETY: the sets are plain numbers that outlive the calls, and no handler is installed.
    unsafe {
        let (mut only, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigemptyset(&mut only);
        libc::sigaddset(&mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, &mut before);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

/// Lets other threads go first. On Linux each thread has a nice value of its own, and passes it on
/// to those that it starts.
pub fn lower_own_priority() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 10) };
}

/// Receives the first descriptor of the next message, if it has any. It never waits.
pub fn receive_descriptor(socket: BorrowedFd) -> io::Result<Option<OwnedFd>> {
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    let mut control = nix::cmsg_space!([i32; MAX_DESCRIPTORS]);
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), flags)?;
    let mut received = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = control {
            // SAFETY: the kernel has just made these for this process.
            received
                .extend(descriptors.into_iter().map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }));
        }
    }
    Ok(received.into_iter().next())
}

/// Reads a user's quota on the file system that `folder` is on. Linux before 5.14 needs that file
/// system's `device`.
pub(crate) fn user_quota(folder: BorrowedFd, device: &CStr, uid: u32) -> nix::Result<libc::dqblk> {
    let command = libc::QCMD(libc::Q_GETQUOTA, USER_QUOTA);
    // SAFETY: the struct is plain numbers, and is the one that Q_GETQUOTA fills.
    unsafe {
        let mut quota: libc::dqblk = std::mem::zeroed();
        let answer = (&raw mut quota).cast();
        let by_folder =
            libc::syscall(libc::SYS_quotactl_fd, folder.as_raw_fd(), command, uid, answer);
        match Errno::result(by_folder) {
            Err(Errno::ENOSYS) => {
                Errno::result(libc::quotactl(command, device.as_ptr(), uid as _, answer))?
            }
            other => other.map(|_| 0)?,
        };
        Ok(quota)
    }
}
