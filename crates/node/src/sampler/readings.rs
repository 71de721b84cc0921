//! When the sampler reads the GPUs, and when it writes a checkpoint.

use std::time::Duration;

use gpuacct_failures::memory::Survey;
use gpuacct_gpu::trace::Tracer;
use gpuacct_gpu::{Driver, LONGEST_PAUSE, Meter, Surroundings};
use gpuacct_os::clock::Now;
use gpuacct_record::Reason;
use serde::{Deserialize, Serialize};

pub const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// Readings that go on to Prometheus must be fresher.
const LONGEST_EXPORTED_SILENCE: Duration = Duration::from_secs(10);
/// The driver still has this many exits if the last checkpoint has to be taken up again.
const EXITS_BETWEEN_CHECKPOINTS: usize = 32;

/// One line of the sampler's output. The watcher saves it as it is, and other versions read it.
#[derive(Serialize, Deserialize)]
pub enum Checkpoint<M = Meter> {
    Measuring(M),
    /// The last reading has been taken.
    Finished(M),
    Failed(Reason),
    /// This comes before the first reading, if at all, and is not saved.
    Surveyed(Survey),
}

/// The watcher, as the sampler sees it.
pub trait Listener {
    fn publish(&mut self, checkpoint: Checkpoint<&Meter>);
    /// Sleeps for that long, unless the job ends first.
    fn told_to_finish_within(&mut self, pause: Duration) -> bool;
    /// Whether the watcher has asked for a fresh checkpoint since this was last called.
    fn wants_checkpoint(&mut self) -> bool {
        false
    }
}

/// Reads the GPUs until the job ends.
pub fn take(
    meter: &mut Meter,
    driver: &mut dyn Driver,
    node: &mut (impl Surroundings + Listener),
    is_exported: bool,
    tracer: &mut Tracer,
) {
    let between = |from: Now, to: Now| Duration::from_micros(to.us.abs_diff(from.us));
    node.publish(Checkpoint::Measuring(meter));
    let (mut published, mut read_at, mut exits) = (node.now(), node.now(), 0);
    let mut last = meter.uuids().next().is_none();
    while !last {
        // However slow the driver is, it is left in peace for a while.
        let (pause, took) = (meter.pause(), between(read_at, node.now()));
        last = node.told_to_finish_within(pause.saturating_sub(took).max(took.min(pause)));
        read_at = node.now();
        if tracer.read_xids(meter, driver, read_at) {
            node.publish(Checkpoint::Measuring(meter));
        }
        let silent = between(published, node.now());
        let due =
            silent >= silence(meter.age()) || (is_exported && silent >= LONGEST_EXPORTED_SILENCE);
        exits += tracer.read(meter, due || last, driver, node);
        let is_wanted = node.wants_checkpoint();
        if (due || exits >= EXITS_BETWEEN_CHECKPOINTS) && !last {
            node.publish(Checkpoint::Measuring(meter));
            (published, exits) = (node.now(), 0);
        } else if is_wanted && !last {
            node.publish(Checkpoint::Measuring(meter));
        }
    }
    node.publish(Checkpoint::Finished(meter));
}

/// In a job of that age, a checkpoint is due once the last one is this old.
fn silence(age: Duration) -> Duration {
    (age / 4).min(LONGEST_SILENCE)
}

/// When the next checkpoint comes at the latest, after one at that age. The job ages meanwhile,
/// and the sampler may have just begun a pause.
pub fn next_checkpoint_within(age: Duration) -> Duration {
    silence(age * 4 / 3) + (age / 15).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests;
