//! From a meter and a command's end to its record. A live run and a replay both go through this.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use gpuacct_config::Advice;
use gpuacct_gpu::Meter;
use gpuacct_gpu::trace::Flaw;
use gpuacct_record::units::round_secs;
use gpuacct_record::{Job, MAX_RECORD_BYTES, Node, NodeUsage, Reason, Run, State, Tally};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

/// A file has more room than Slurm's comment, and its readers take this much.
const MAX_BYTES: usize = 4 * MAX_RECORD_BYTES;
const LATEST_MS: i64 = 10_000_000_000_000;
const CANCELLING: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

#[derive(Clone, Serialize, Deserialize)]
pub struct CommandEnding {
    span_ms: (i64, i64),
    state: Option<State>,
    /// Why the readings ended before the command did, or never began.
    cut_short: Option<Reason>,
    pub thresholds: Thresholds,
}

/// The settings that the verdict rests on, so that it is the same wherever a trace is replayed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Thresholds {
    efficient_pct: u64,
    spare_memory_pct: u64,
    hung_secs: u64,
}

impl Thresholds {
    pub fn set_in(self, advice: &mut Advice) {
        (advice.efficient_pct, advice.spare_memory_pct, advice.hung_secs) =
            (self.efficient_pct, self.spare_memory_pct, self.hung_secs);
    }
}

impl CommandEnding {
    /// There is no `status` if the command could not be started.
    pub fn new(
        span_ms: (i64, i64),
        status: Option<ExitStatus>,
        cut_short: Option<Reason>,
        advice: &Advice,
    ) -> Self {
        // A shell tells of its command's signal by an exit status of 128 more.
        let signal = status.and_then(|status| status.signal().or(Some(status.code()? - 128)));
        let state = match status {
            Some(status) if status.success() => State::Completed,
            _ if CANCELLING.iter().any(|&one| signal == Some(one as i32)) => State::Cancelled,
            _ => State::Failed,
        };
        let &Advice { efficient_pct, spare_memory_pct, hung_secs, .. } = advice;
        let thresholds = Thresholds { efficient_pct, spare_memory_pct, hung_secs };
        Self { span_ms, state: Some(state), cut_short, thresholds }
    }

    /// Checks one that was read from a trace.
    pub fn check(&self) -> Result<(), Flaw> {
        let (from_ms, to_ms) = self.span_ms;
        let is_sound = 0 <= from_ms && (from_ms..LATEST_MS).contains(&to_ms);
        is_sound.then_some(()).ok_or(Flaw::Damaged("its command's times are impossible".to_owned()))
    }

    /// Makes it the ending of a trace that has only the command's start.
    pub fn stop_at_last_reading(&mut self, meter: Option<&Meter>) {
        let read_ms = meter.map_or(0, |meter| meter.began_ms() + meter.age().as_millis() as i64);
        self.span_ms.1 = read_ms.clamp(self.span_ms.0, self.span_ms.1);
        (self.state, self.cut_short) = (None, None);
    }

    pub fn run(&self, job: Job, node: &str, meter: Option<&Meter>) -> Run {
        let unmeasured = || {
            let reasons = [self.cut_short.unwrap_or(Reason::NotWatched)].into();
            NodeUsage {
                node: Node { name: node.to_owned(), reasons, ..Node::default() },
                ..NodeUsage::default()
            }
        };
        let mut usage = meter.map_or_else(unmeasured, |meter| meter.usage(node, self.cut_short));
        (usage.span_ms, usage.course.prolog_ms) = (Some(self.span_ms), Some(0));
        if self.state.is_none() {
            usage.node.reasons.remove(&Reason::StillRunning);
        }
        let mut record = Tally::of_node(0, usage).whole_record(&[node.to_owned()]);
        record.gpuacct.command = true;
        record.shrink_to(MAX_BYTES);
        let start = self.span_ms.0.div_euclid(1000);
        let secs = round_secs(self.span_ms.1.abs_diff(self.span_ms.0));
        let job = Job {
            state: self.state.clone(),
            start: Some(start),
            end: Some(start.saturating_add_unsigned(secs)),
            nodes: Some(1),
            node_list: Some(node.to_owned()),
            gpus: record.gpuacct.gpus,
            ..job
        };
        Run::of_record(job, record)
    }
}
