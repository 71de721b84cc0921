//! Has the job's output read while it runs, and once more when it has ended.

use std::time::{Duration, Instant};

use gpuacct_os::background::BackgroundTask;
use gpuacct_os::log;
use gpuacct_protocol::idle::{Note, Order};
use gpuacct_record::NodeUsage;
use gpuacct_scan::output::Scan;

use crate::output::{self, OutputTask};
use crate::watch::observer::{Observer, WatchContext};

const FIRST_LOOK: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// A job's record waits this long for the last look.
const LAST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct OutputReader {
    /// The job's age at which to look again.
    next_look: Duration,
    /// The policy for idle jobs is about to act on the output.
    is_wanted: bool,
    task: Option<BackgroundTask<Option<Scan>>>,
    task_sent: Option<Instant>,
}

impl Observer for OutputReader {
    fn attend(&mut self, context: &mut WatchContext) {
        if let Some(scan) = BackgroundTask::take_result(&mut self.task) {
            context.state.output_is_stale = scan.is_none();
            context.state.output = scan.or(context.state.output.take());
            context.state.output_read_at = self.task_sent;
        }
        let age = context.state.age().unwrap_or_default();
        let is_due = age >= self.next_look.max(FIRST_LOOK);
        if self.task.is_some() || !(std::mem::take(&mut self.is_wanted) || is_due) {
            return;
        }
        (self.next_look, self.task_sent) =
            (age + (age / 4).min(LONGEST_PAUSE), Some(Instant::now()));
        // After a failure, as on a file system that hangs, only the last look is still tried.
        self.task = (!context.state.output_is_stale).then(|| look(context, false)).flatten();
        if self.task.is_none() {
            context.state.output_read_at = self.task_sent;
        }
    }

    fn on_note(&mut self, note: &Note, _: &mut WatchContext) {
        self.is_wanted |= matches!(note, Note::Order { order: Order::Pulse { .. }, .. });
    }

    fn deadline(&self) -> Option<Instant> {
        (self.is_wanted && self.task.is_none()).then(Instant::now)
    }

    /// The last look starts from what is known, and doesn't wait for one that is under way.
    fn before_merge(&mut self, context: &mut WatchContext, _: &NodeUsage) {
        // The user may have switched the reading off meanwhile.
        let Some(task) = look(context, true) else { return context.state.output = None };
        let scan = task.wait_until(Instant::now() + LAST_WAIT).flatten();
        context.state.output = scan.or(context.state.output.take());
    }
}

fn look(
    WatchContext { config, state, waker, .. }: &WatchContext,
    is_last: bool,
) -> Option<BackgroundTask<Option<Scan>>> {
    let (request, id) = (OutputTask::new(config, state, is_last)?, state.job.id());
    Some(waker.spawn(move || log::or_log(id, "read the job's output", output::look(&request))))
}
