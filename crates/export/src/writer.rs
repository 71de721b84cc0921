//! The one thread that writes the exporters' files.
//!
//! The site chooses the folders, which could hang. So this thread writes them all, in order, and
//! nobody waits for it for long.

use std::sync::OnceLock;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

const MAX_TASKS_WAITING: usize = 64;
const SETTLE_LIMIT: Duration = Duration::from_secs(2);

type Task = Box<dyn FnOnce() + Send>;

static WRITER: OnceLock<SyncSender<Task>> = OnceLock::new();

/// Queues a task for the writer. The task is dropped if the queue is full.
pub fn in_background(task: impl FnOnce() + Send + 'static) {
    let start = || {
        let (writer, tasks) = mpsc::sync_channel::<Task>(MAX_TASKS_WAITING);
        let _ = thread::Builder::new().spawn(move || tasks.into_iter().for_each(|task| task()));
        writer
    };
    let _ = WRITER.get_or_init(start).try_send(Box::new(task));
}

/// Gives the writer a moment to catch up. Call it before the process ends.
pub fn settle() {
    if WRITER.get().is_some() {
        let (done, caught_up) = mpsc::channel::<()>();
        in_background(move || drop(done));
        let _ = caught_up.recv_timeout(SETTLE_LIMIT);
    }
}
