//! Work that may block, done on a thread of its own while a `poll` loop goes on.

use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::poll::{PollFd, PollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::log;

/// Starts background tasks, and wakes the loop that polls it when one is done.
#[derive(Clone)]
pub struct Waker(Arc<EventFd>);

/// A piece of work that has been started. Dropping it leaves the thread to end by itself.
pub struct BackgroundTask<T>(Receiver<T>);

static UNFINISHED: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

/// While one of these is held, [`await_unfinished`] keeps the process from ending.
pub struct Unfinished(());

impl Unfinished {
    pub fn begin() -> Self {
        *UNFINISHED.0.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        Self(())
    }

    /// Does work that nobody waits for, but that the process must not cut short.
    pub fn spawn(work: impl FnOnce() + Send + 'static) {
        let unfinished = Self::begin();
        start_thread(move || {
            work();
            drop(unfinished);
        });
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        *UNFINISHED.0.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        UNFINISHED.1.notify_all();
    }
}

pub fn await_unfinished(limit: Duration) {
    let count = UNFINISHED.0.lock().unwrap_or_else(PoisonError::into_inner);
    drop(UNFINISHED.1.wait_timeout_while(count, limit, |count| *count > 0));
}

fn start_thread(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = thread::Builder::new().spawn(work) {
        log::once("thread", format_args!("can't start a thread: {error}"));
    }
}

impl Waker {
    pub fn new() -> io::Result<Self> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        Ok(Self(Arc::new(EventFd::from_flags(flags)?)))
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> BackgroundTask<T> {
        let ((sender, result), waker) = (mpsc::channel(), self.clone());
        start_thread(move || {
            let _ = sender.send(work());
            let _ = waker.0.write(1);
        });
        BackgroundTask(result)
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::POLLIN)
    }

    /// Call this before looking at the background tasks, so that none that ends in between is slept through.
    pub fn reset(&self) {
        let _ = self.0.read();
    }
}

impl<T> BackgroundTask<T> {
    /// Takes the result if it is in, and never waits. The slot is emptied once the task is over,
    /// even if it panicked or could not start.
    pub fn take_result(slot: &mut Option<Self>) -> Option<T> {
        let result = slot.as_ref()?.0.try_recv();
        if !matches!(result, Err(TryRecvError::Empty)) {
            *slot = None;
        }
        result.ok()
    }

    pub fn wait_until(self, deadline: Instant) -> Option<T> {
        self.0.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
    }

    pub fn wait(self) -> Option<T> {
        self.0.recv().ok()
    }
}

#[cfg(test)]
mod tests {
    use nix::poll::{PollTimeout, poll};

    use super::*;

    #[test]
    fn an_task_that_blocks_holds_nobody_up_and_rings_when_it_is_done() {
        let waker = Waker::new().unwrap();
        let rings = |timeout| poll(&mut [waker.poll_fd()], timeout).unwrap() == 1;
        let (release, released) = mpsc::channel();
        let mut task = Some(waker.spawn(move || released.recv().unwrap()));
        assert_eq!(BackgroundTask::take_result(&mut task), None);
        assert!(task.is_some() && !rings(PollTimeout::ZERO));

        release.send(7).unwrap();
        assert!(rings(PollTimeout::NONE));
        waker.reset();
        assert_eq!(BackgroundTask::take_result(&mut task), Some(7));
        assert!(task.is_none() && !rings(PollTimeout::ZERO));
    }
}
