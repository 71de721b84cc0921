//! What a run needs to know of one of its jobs.

use gpuacct_advice::Hang;
use gpuacct_config::Advice;
use gpuacct_record::{IterationTimes, Period, Progress, Source, State};

use crate::{Judged, charge, fields};

/// Iterations can't take more than this share of their job's time, given their usual length.
const MOST_OF_THE_JOB: f64 = 1.2;

pub struct Piece {
    pub id: String,
    /// All attempts of a job have this, and so have a heterogeneous job's components.
    pub shared_id: String,
    pub cluster: String,
    pub user: String,
    pub name: String,
    pub account: Option<String>,
    /// The value of its label `run`.
    pub label: Option<String>,
    pub state: Option<State>,
    pub span: Period,
    pub gpus: Option<u64>,
    pub model: Option<String>,
    /// In GPU-seconds, as are the next two.
    pub allocated: Option<f64>,
    pub hung: f64,
    pub fault: f64,
    pub cost: Option<f64>,
    pub lacks: [bool; charge::PARTS.len()],
    /// gpuacct has a record of it, so its faults and hangs are known.
    pub is_recorded: bool,
    pub counter: Option<Counter>,
}

/// The job's iterations.
pub struct Counter {
    /// The pattern that matched, and the planned number. Jobs that differ in it count other things.
    pub kind: (String, Option<u64>),
    /// The iteration from which it went on, and its last. That is unknown for a count that starts
    /// anew in each epoch.
    pub reach: Option<(u64, u64)>,
    pub iterations: u64,
    pub times: Option<IterationTimes>,
    /// The GPU-seconds before the first iteration began.
    pub start_up: f64,
    /// Those from then until the last was done, less hangs and faults.
    pub iterating: f64,
}

impl Piece {
    pub fn of(job: &Judged, advice: &Advice) -> Option<Self> {
        let (run, facts) = (&job.run, &job.run.job);
        let span = job.span().filter(|_| run.may_have_gpus())?;
        let hang = Hang::of(run, advice);
        let mut piece = Self {
            id: run.id(),
            shared_id: if facts.component().is_some() { facts.whole_id() } else { run.id() },
            cluster: facts.cluster.clone(),
            user: facts.user.clone(),
            name: facts.name.clone().unwrap_or_default(),
            account: facts.account.clone(),
            label: run.record.gpuacct.labels.get("run").filter(|value| !value.is_empty()).cloned(),
            state: facts.state.clone(),
            span,
            gpus: job.gpus(),
            model: job.model(),
            allocated: job.time.allocated.map(|secs| secs as f64),
            hung: hang.as_ref().map_or(0.0, |hang| hang.lost_gpu_secs as f64),
            fault: job.time.fault.unwrap_or(0) as f64,
            cost: job.charge.cost,
            lacks: job.charge.lacks,
            is_recorded: run.source == Source::Gpuacct,
            counter: None,
        };
        let hung_at_the_end = hang.is_some_and(|hang| hang.lasted_to_the_end);
        // The record doesn't tell which iterations a resized job did with which GPUs.
        let progress = fields::progress(job).filter(|_| job.last_size.is_none());
        piece.counter = progress.and_then(|progress| piece.counter(progress, hung_at_the_end));
        Some(piece)
    }

    fn counter(&self, progress: &Progress, hung_at_the_end: bool) -> Option<Counter> {
        let (iterations, last_iteration) = progress.iterations.zip(progress.last_iteration)?;
        let since_start = |time: i64| {
            time.saturating_sub(self.span.start).clamp(0, self.span.secs() as i64) as f64
        };
        let (first, last, secs) =
            (since_start(progress.first?), since_start(progress.last?), self.span.secs() as f64);
        let gpus = self.allocated.filter(|&secs| secs > 0.0)? / secs;
        let usual =
            progress.iteration_us.map(|times| times.median as f64 / 1e6 * iterations as f64);
        if usual > Some(secs * MOST_OF_THE_JOB) || (usual.is_none() && first == last) {
            return None;
        }
        // A fault and a hang that ended the work lie after the last iteration, as far as they fit there.
        let [hung, fault] = [self.hung, self.fault].map(|gpu_secs| gpu_secs / gpus);
        let (late, early) = if hung_at_the_end { (hung + fault, 0.0) } else { (fault, hung) };
        let until_last = (last - early - (late - (secs - last)).max(0.0)).max(0.0);
        // The first line may come many iterations in, or late from a buffer.
        let start_up =
            usual.map_or(first, |usual| (until_last - usual).clamp(0.0, first)).min(until_last);
        // A log that counts from 0 has one iteration more than its last number.
        let is_one_count = iterations <= last_iteration.saturating_add(1) && !progress.at_least;
        Some(Counter {
            kind: (progress.source.clone(), progress.planned_iterations),
            reach: is_one_count
                .then(|| (last_iteration.saturating_sub(iterations), last_iteration)),
            iterations,
            times: progress.iteration_us,
            start_up: start_up * gpus,
            iterating: (until_last - start_up) * gpus,
        })
    }

    pub fn still_runs(&self) -> bool {
        self.state.as_ref().is_some_and(State::holds_nodes)
    }

    pub fn reach(&self) -> Option<(u64, u64)> {
        self.counter.as_ref()?.reach
    }

    /// Whether it ran after the other had ended. A job of no length has been given a second.
    pub fn follows(&self, other: &Self) -> bool {
        other.span.end <= self.span.start.saturating_add(1)
    }
}
