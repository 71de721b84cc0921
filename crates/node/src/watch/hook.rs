//! The watcher's line to the prolog or epilog that waits for it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use gpuacct_protocol::message::Progress;

/// The hook goes on when this is released or dropped.
#[derive(Default)]
pub struct Hook(Option<File>);

impl Hook {
    /// Takes standard output, which is a pipe to the hook that started this process.
    pub fn that_launched_us() -> io::Result<Self> {
        let pipe = io::stdout().as_fd().try_clone_to_owned()?;
        nix::unistd::dup2_stdout(File::create("/dev/null")?)?;
        Ok(Self(Some(pipe.into())))
    }

    pub fn connected(epilog: UnixStream) -> Self {
        Self(Some(OwnedFd::from(epilog).into()))
    }

    /// The hook goes on only when this one and its copy are both released.
    pub fn copy(&self) -> Self {
        Self(self.0.as_ref().and_then(|hook| hook.try_clone().ok()))
    }

    pub fn tell(&mut self, progress: Progress) {
        let _ = self.0.as_mut().map(|hook| hook.write_all(&[progress as u8]));
    }

    pub fn release(&mut self) {
        self.0 = None;
    }
}
