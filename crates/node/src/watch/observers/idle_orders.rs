//! Does on this node what the job's first node asks for: a fresh pulse, a warning, or a mark for
//! the record.

use std::time::{Duration, Instant};

use gpuacct_gpu::{Allocation, Meter};
use gpuacct_protocol::idle::{Caller, Note, Order, Outcome};
use gpuacct_record::{Fault, GpuNow, Job, Lull, Pulse};
use gpuacct_scan::output::Scan;

use crate::idle::post;
use crate::job::Gpus;
use crate::report::{self, Stdout};
use crate::watch::host::Ticket;
use crate::watch::observer::{Observer, Scene};

/// A reading that hasn't come after this long counts as missing.
const READING_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct IdleOrders {
    call: Option<Call>,
    /// The iterations that the job's output last showed, and when they were first seen.
    progress: Option<([Option<i64>; 3], Instant)>,
    /// How often any count in it has risen, and when that was first seen.
    rises: Option<(u64, Instant)>,
}

/// A call for the pulse, which waits for readings that began after it came.
struct Call {
    caller: Caller,
    unused_after_ms: u64,
    came: Instant,
    came_ms: i64,
    checkpoints: u64,
    ticket: Ticket,
}

impl Call {
    fn has_fresh_output(&self, scene: &Scene) -> bool {
        scene.state.output_read_at >= Some(self.came)
    }
}

impl Observer for IdleOrders {
    fn attend(&mut self, scene: &mut Scene) {
        self.follow_progress(scene);
        let is_ready = |call: &mut Call| {
            let has_reading =
                scene.state.gpus == Gpus::None || scene.sampler.checkpoints() > call.checkpoints;
            (has_reading && scene.host.has_served(call.ticket) && call.has_fresh_output(scene))
                || call.came.elapsed() >= READING_LIMIT
        };
        if let Some(call) = self.call.take_if(is_ready) {
            let (job, outcome) =
                (scene.state.job.clone(), Outcome::Pulse(self.pulse(&call, scene)));
            scene.bell.send(move || post::answer(&job, &call.caller, outcome));
        }
    }

    fn on_note(&mut self, note: &Note, scene: &mut Scene) {
        let Note::Order { attempt, caller, order } = note.clone() else { return };
        if !scene.state.marks().fit(attempt) {
            return;
        }
        match order {
            Order::Pulse { unused_after_ms } => {
                scene.sampler.ask_for_checkpoint();
                self.call = Some(Call {
                    caller,
                    unused_after_ms,
                    came: Instant::now(),
                    came_ms: scene.state.clock.now().ms(),
                    checkpoints: scene.sampler.checkpoints(),
                    ticket: scene.host.ask_for_waits(),
                });
            }
            Order::Print { job, text } => print(job, text, caller, scene),
            Order::Keep(intervention) => {
                scene.state.intervention =
                    (intervention != Default::default()).then_some(intervention);
                scene.state.save();
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.call.as_ref().map(|call| call.came + READING_LIMIT)
    }
}

impl IdleOrders {
    fn follow_progress(&mut self, scene: &Scene) {
        let rises = scene.state.output.as_ref().map_or(0, Scan::rises);
        if rises > self.rises.map_or(0, |(before, _)| before) {
            self.rises = Some((rises, Instant::now()));
        }
        let output = scene.state.output.as_ref().and_then(|scan| scan.output(false));
        let Some(progress) = output.and_then(|output| output.progress) else { return };
        let count = |count: Option<u64>| count.map(|count| count as i64);
        let shown = [count(progress.iterations), count(progress.last_iteration), progress.last];
        if self.progress.is_none_or(|(before, _)| before != shown) {
            self.progress = Some((shown, Instant::now()));
        }
    }

    fn pulse(&self, call: &Call, scene: &Scene) -> Pulse {
        let has_news = scene.sampler.checkpoints() > call.checkpoints;
        let meter =
            scene.sampler.meter().filter(|meter| has_news && scene.age_of(meter) < READING_LIMIT);
        let lull = match &scene.state.gpus {
            // A node without GPUs doesn't end the others' lull.
            Gpus::None => Some(Lull::of_length(u64::MAX)),
            Gpus::Allocated(Allocation::Listed { .. }) => meter.as_ref().and_then(Meter::lull),
            // Slurm did not give the job these GPUs, so it may never have wanted them.
            Gpus::Allocated(Allocation::WholeNode) | Gpus::Untold => None,
        };
        // The job could not run before its prologs had ended.
        let ready_ms = scene.state.prologs_ended.map(ms_since);
        let lull = lull.zip(ready_ms).map(|(lull, ms)| lull.and(Lull::of_length(ms)));
        let gpus = meter.as_ref().map(Meter::gpus_now).unwrap_or_default();
        let is_unused = |gpu: &&GpuNow| {
            gpu.lull.map(|lull| lull.idle_ms).min(ready_ms) >= Some(call.unused_after_ms)
        };
        Pulse {
            gpus: gpus.len() as u64,
            lull,
            unused_gpus: gpus.iter().filter(is_unused).count() as u64,
            quiet: scene.host.bustle.quiet(call.came_ms),
            progress_ms: self.progress.map(|(_, seen)| ms_since(seen)),
            count_ms: self.rises.map(|(_, seen)| ms_since(seen)),
            has_fault: scene.state.imex_failed_at.is_some()
                || scene.usage_so_far(meter.as_ref()).faults.iter().any(Fault::may_stop_work),
            is_blocked: scene.host.is_blocked
                || scene.state.output_is_stale
                || !call.has_fresh_output(scene),
        }
    }
}

fn ms_since(then: Instant) -> u64 {
    then.elapsed().as_millis() as u64
}

fn print(facts: Job, text: String, caller: Caller, scene: &Scene) {
    let descriptor = scene.stdout.as_ref().and_then(|descriptor| descriptor.try_clone().ok());
    let (job, stdout) =
        (scene.state.job.clone(), Stdout::new(descriptor, scene.state.stdout_path.clone()));
    let of_site = scene.config.report_destination;
    scene.bell.send(move || {
        let printed = report::print_notice(&job, &facts, &stdout, of_site, text);
        let outcome =
            printed.map_or_else(|error| Outcome::Failed(error.to_string()), |()| Outcome::Done);
        post::answer(&job, &caller, outcome);
    });
}
