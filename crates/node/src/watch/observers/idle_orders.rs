//! Does on this node what the job's first node asks for: a fresh pulse, a look at the processes, a
//! warning, or something to keep for the record or the report.

use std::time::{Duration, Instant};

use gpuacct_gpu::Meter;
use gpuacct_gpu::numbering::Allocation;
use gpuacct_idle::enforcer;
use gpuacct_protocol::idle::{Caller, Note, Order, Outcome, Pulse};
use gpuacct_record::{Fault, GpuNow, Job, OpenStall};
use gpuacct_scan::output::Scan;

use crate::job::Gpus;
use crate::report::{self, Stdout};
use crate::stacks;
use crate::watch::host::Ticket;
use crate::watch::observer::{Observer, WatchContext};

/// A reading that hasn't come after this long counts as missing.
const READING_LIMIT: Duration = Duration::from_secs(5);
const MAX_SIGHTINGS: usize = 8;

#[derive(Default)]
pub struct IdleOrders {
    /// The policy and the watch for hangs may call at the same time.
    calls: Vec<Call>,
    /// The iterations that the job's output last showed, and when they were first seen.
    progress: Option<([Option<i64>; 4], Instant)>,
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
    fn has_fresh_output(&self, context: &WatchContext) -> bool {
        context.state.output_read_at >= Some(self.came)
    }
}

impl Observer for IdleOrders {
    fn attend(&mut self, context: &mut WatchContext) {
        self.follow_progress(context);
        let is_ready = |call: &mut Call| {
            let has_reading = context.state.gpus == Gpus::None
                || context.sampler.checkpoints() > call.checkpoints;
            (has_reading && context.host.has_served(call.ticket) && call.has_fresh_output(context))
                || call.came.elapsed() >= READING_LIMIT
        };
        for call in self.calls.extract_if(.., is_ready).collect::<Vec<_>>() {
            let (job, outcome) =
                (context.state.job.clone(), Outcome::Pulse(self.pulse(&call, context)));
            context.waker.spawn(move || enforcer::answer(&job, &call.caller, outcome));
        }
    }

    fn on_note(&mut self, note: &Note, context: &mut WatchContext) {
        let Note::Order { attempt, caller, order } = note.clone() else { return };
        if !context.state.marks().fit(attempt) {
            return;
        }
        match order {
            Order::Pulse { unused_after_ms } => {
                context.sampler.ask_for_checkpoint();
                self.calls.push(Call {
                    caller,
                    unused_after_ms,
                    came: Instant::now(),
                    came_ms: context.state.clock.now().ms(),
                    checkpoints: context.sampler.checkpoints(),
                    ticket: context.host.ask_for_waits(READING_LIMIT),
                });
            }
            Order::Print { job, text } => print(*job, text, caller, context),
            Order::Look => {
                let (job, is_allowed) = (context.state.job.clone(), context.config.stacks);
                context.waker.spawn(move || {
                    let seen = is_allowed.then(|| stacks::look(&job)).flatten();
                    enforcer::answer(&job, &caller, seen.map_or(Outcome::Done, Outcome::Seen));
                });
            }
            Order::KeepSighting(sighting) => {
                let sightings = &mut context.state.sightings;
                sightings.drain(..sightings.len().saturating_sub(MAX_SIGHTINGS - 1));
                sightings.push(sighting);
                context.state.save();
            }
            Order::Keep(intervention) => {
                context.state.intervention =
                    (intervention != Default::default()).then_some(intervention);
                context.state.save();
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.calls.first().map(|call| call.came + READING_LIMIT)
    }
}

impl IdleOrders {
    fn follow_progress(&mut self, context: &WatchContext) {
        let rises = context.state.output.as_ref().map_or(0, Scan::rises);
        if rises > self.rises.map_or(0, |(before, _)| before) {
            self.rises = Some((rises, Instant::now()));
        }
        let output = context.state.output.as_ref().and_then(|scan| scan.output(false));
        let Some(progress) = output.and_then(|output| output.progress) else { return };
        let count = |count: Option<u64>| count.map(|count| count as i64);
        // The last silence begins anew with any counter's progress, such as an evaluation's.
        let of_any = progress.silences.iter().flatten().map(|&[from, _]| from).max();
        let shown =
            [count(progress.iterations), count(progress.last_iteration), progress.last, of_any];
        if self.progress.is_none_or(|(before, _)| before != shown) {
            self.progress = Some((shown, Instant::now()));
        }
    }

    fn pulse(&self, call: &Call, context: &WatchContext) -> Pulse {
        let has_news = context.sampler.checkpoints() > call.checkpoints;
        let meter = context
            .sampler
            .meter()
            .filter(|meter| has_news && context.age_of(meter) < READING_LIMIT);
        let stall = match &context.state.gpus {
            // A node without GPUs doesn't end the others' stall.
            Gpus::None => Some(OpenStall::of_length(u64::MAX)),
            Gpus::Allocated(Allocation::Listed { .. }) => {
                meter.as_ref().and_then(Meter::open_stall)
            }
            // Slurm did not give the job these GPUs, so it may never have wanted them.
            Gpus::Allocated(Allocation::WholeNode) | Gpus::Untold => None,
        };
        // The job could not run before its prologs had ended.
        let since_ready_ms = context
            .state
            .ready
            .map_or(u64::MAX, |ready| context.state.clock.now().ms().abs_diff(ready.ms()));
        let ready_ms = context.state.prologs_ended.map(|ended| ms_since(ended).min(since_ready_ms));
        let stall = stall.zip(ready_ms).map(|(stall, ms)| stall.and(OpenStall::of_length(ms)));
        let gpus = meter.as_ref().map(Meter::gpus_now).unwrap_or_default();
        let is_unused = |gpu: &&GpuNow| {
            gpu.stall.map(|stall| stall.idle_ms).min(ready_ms) >= Some(call.unused_after_ms)
        };
        let usage = context.usage_so_far(meter.as_ref());
        let latest = usage.course.stalls.iter().flatten().max_by_key(|stall| stall.to_ms);
        Pulse {
            has_traffic: latest.is_some_and(|stall| stall.traffic),
            gpus: gpus.len() as u64,
            stall,
            unused_gpus: gpus.iter().filter(is_unused).count() as u64,
            quiet: context.state.activity.quiet(call.came_ms),
            progress_ms: self.progress.map(|(_, seen)| ms_since(seen)),
            count_ms: self.rises.map(|(_, seen)| ms_since(seen)),
            has_fault: context.state.imex_failed_at.is_some()
                || usage.faults.iter().any(Fault::may_stop_work),
            is_blocked: context.host.is_blocked
                || context.state.output_is_stale
                || !call.has_fresh_output(context),
        }
    }
}

fn ms_since(then: Instant) -> u64 {
    then.elapsed().as_millis() as u64
}

fn print(facts: Job, text: String, caller: Caller, context: &WatchContext) {
    let descriptor = context.stdout.as_ref().and_then(|descriptor| descriptor.try_clone().ok());
    let (job, stdout) =
        (context.state.job.clone(), Stdout::new(descriptor, context.state.stdout_path.clone()));
    let of_site = context.config.report_destination;
    context.waker.spawn(move || {
        let printed = report::print_notice(&job, &facts, &stdout, of_site, text);
        let outcome =
            printed.map_or_else(|error| Outcome::Failed(error.to_string()), |()| Outcome::Done);
        enforcer::answer(&job, &caller, outcome);
    });
}
