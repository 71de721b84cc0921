//! Has the job's output read while it runs, and once more when it has ended.

use std::time::{Duration, Instant};

use gpuacct_os::errand::Errand;
use gpuacct_os::log;
use gpuacct_protocol::idle::{Note, Order};
use gpuacct_record::NodeUsage;
use gpuacct_scan::output::Scan;

use crate::output::{self, Request};
use crate::watch::observer::{Observer, Scene};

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
    errand: Option<Errand<Option<Scan>>>,
    errand_sent: Option<Instant>,
}

impl Observer for OutputReader {
    fn attend(&mut self, scene: &mut Scene) {
        if let Some(scan) = Errand::take_result(&mut self.errand) {
            scene.state.output_is_stale = scan.is_none();
            scene.state.output = scan.or(scene.state.output.take());
            scene.state.output_read_at = self.errand_sent;
        }
        let age = scene.state.age().unwrap_or_default();
        let is_due = age >= self.next_look.max(FIRST_LOOK);
        if self.errand.is_some() || !(std::mem::take(&mut self.is_wanted) || is_due) {
            return;
        }
        (self.next_look, self.errand_sent) =
            (age + (age / 4).min(LONGEST_PAUSE), Some(Instant::now()));
        // After a failure, as on a file system that hangs, only the last look is still tried.
        self.errand = (!scene.state.output_is_stale).then(|| look(scene, false)).flatten();
        if self.errand.is_none() {
            scene.state.output_read_at = self.errand_sent;
        }
    }

    fn on_note(&mut self, note: &Note, _: &mut Scene) {
        self.is_wanted |= matches!(note, Note::Order { order: Order::Pulse { .. }, .. });
    }

    fn deadline(&self) -> Option<Instant> {
        (self.is_wanted && self.errand.is_none()).then(Instant::now)
    }

    /// The last look starts from what is known, and doesn't wait for one that is under way.
    fn before_merge(&mut self, scene: &mut Scene, _: &NodeUsage) {
        // The user may have switched the reading off meanwhile.
        let Some(errand) = look(scene, true) else { return scene.state.output = None };
        let scan = errand.wait_until(Instant::now() + LAST_WAIT).flatten();
        scene.state.output = scan.or(scene.state.output.take());
    }
}

fn look(Scene { config, state, bell, .. }: &Scene, is_last: bool) -> Option<Errand<Option<Scan>>> {
    let (request, id) = (Request::new(config, state, is_last)?, state.job.id());
    Some(bell.send(move || log::or_log(id, "read the job's output", output::look(&request))))
}
