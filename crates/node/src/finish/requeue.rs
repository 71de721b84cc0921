//! Puts a job that failed with its GPU back into the queue.
//!
//! That must happen while the job is still completing, or Slurm would act on the jobs that depend on
//! it. So the GPU's node, which is drained anyway, holds its epilog. The batch host writes the
//! report, copies the output, requeues the job, and then lets that node go.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use gpuacct_delivery::helper::Helper;
use gpuacct_failures::requeue::{Evidence, nodes_to_blame};
use gpuacct_os::background::Unfinished;
use gpuacct_os::{log, paths};
use gpuacct_protocol::Ended;
use gpuacct_protocol::inbox::Inbox;
use gpuacct_protocol::message::{Message, Progress, SEND_LIMIT};
use gpuacct_record::{Job, JobId, Run};
use gpuacct_slurm::{LocalJob, nodes, orders, queue, sacct};

use super::ending::Ending;
use crate::Error;
use crate::hooks::FAILURE_LIMIT;
use crate::report::{self, Stdout, copies};
use crate::watch::Hook;

const LIMIT: Duration = Duration::from_secs(10);

pub fn hold_epilog(job: JobId, mut hook: Hook) {
    let mut inbox = Inbox::open(job, paths::requeue_socket(job));
    let deadline = Instant::now() + FAILURE_LIMIT;
    Unfinished::spawn(move || {
        while inbox.is_listening() && inbox.take().is_empty() && Instant::now() < deadline {
            inbox.wait(deadline);
        }
        drop(inbox);
        hook.tell(Progress::Released);
    });
}

/// A job that is to be requeued once its report is written. Dropping this lets the epilogs go.
pub struct Requeue<'a> {
    ending: &'a Ending,
    run: Run,
    /// The job as slurmctld has it.
    queued: Job,
    _held: HeldNodes<'a>,
}

struct HeldNodes<'a>(&'a LocalJob, BTreeSet<String>);

impl Drop for HeldNodes<'_> {
    fn drop(&mut self) {
        let (Self(job, nodes), helper) = (self, Helper::this_program());
        // A node that could not be drained isn't listening.
        for node in nodes.iter() {
            let socket = paths::requeue_socket(job.id());
            let _ = helper.send(&job.slurm, node, socket, &Message::RequeueDecided, SEND_LIMIT);
        }
    }
}

impl<'a> Requeue<'a> {
    pub fn decide(ending: &'a Ending, order: &Ended) -> Option<Self> {
        let (faults, job) = (ending.site.faults(), &ending.job);
        let failures = order.record.gpuacct.hardware_failures();
        let hit: BTreeSet<_> = failures.map(|fault| fault.node.clone()).collect();
        if hit.is_empty() || !faults.requeues() {
            return None;
        }
        let _held = HeldNodes(job, hit);
        let run = Run::of_record(order.job.clone(), order.record.clone());
        match check(ending, &run, faults.dry_run) {
            Ok(_) if faults.dry_run => {
                log::job(job.id(), "dry run: would have requeued it, with its GPU's node drained")
            }
            Ok(queued) => return Some(Self { ending, run, queued, _held }),
            Err(why) => log::job(job.id(), format_args!("it is not requeued: {why}")),
        }
        None
    }

    /// Gives the report's next step.
    pub fn next_step(&self) -> String {
        format!(
            "Wait. gpuacct puts the job back into the queue, and keeps this output in a copy that ends in {}.",
            self.suffix()
        )
    }

    fn suffix(&self) -> String {
        format!(".attempt{}-of-{}", self.queued.restarts.unwrap_or(0) + 1, self.queued.label())
    }

    pub fn carry_out(self, stdout: &Stdout) {
        let Ending { site, job, .. } = self.ending;
        let requeue = || {
            copies::make(self.ending.outputs(&self.run.job, self.suffix())).map_err(|error| {
                Error::Refused(format!("its output could not be kept: {error}"))
            })?;
            // The copy may have taken a while.
            Ok::<_, Error>(orders::requeue(&job.slurm, &check(self.ending, &self.run, false)?)?)
        };
        let Err(why) = requeue() else {
            return log::job(job.id(), "requeued it, since it failed with its GPU");
        };
        log::job(job.id(), format_args!("it is not requeued: {why}"));
        let why = gpuacct_advice::format::ascii(&why.to_string(), 300);
        let next = gpuacct_advice::run_again_elsewhere(&self.run);
        let text =
            format!("gpuacct: The job was not requeued after all: {why}.\ngpuacct: {next}\n");
        let told =
            report::print_notice(job, &self.run.job, stdout, site.config.report_destination, text);
        log::or_log(job.id(), "tell its user so", told);
    }
}

/// Gives the job as slurmctld has it, if it may be requeued now.
fn check(ending: &Ending, run: &Run, is_dry_run: bool) -> Result<Job, Error> {
    let (LocalJob { slurm, .. }, id) = (&ending.job, ending.job.id());
    let refused = |why: &str| Error::Refused(why.to_owned());
    let to_blame = &nodes_to_blame(run);
    if to_blame.is_empty() {
        return Err(refused("no failure of a whole GPU stopped its work"));
    }
    let standing = queue::standing(slurm.command("squeue"), id, LIMIT)?;
    let standing = standing.ok_or_else(|| refused("slurmctld no longer knows it"))?;
    let is_first = standing.job.restarts == Some(0);
    let rows = &if is_first { Vec::new() } else { sacct::rows(slurm, &[id], LIMIT)? };
    let (nodes, marks) = (&nodes::list(slurm)?, ending.marks);
    let evidence = Evidence { to_blame, standing: &standing, marks, rows, nodes, is_dry_run };
    evidence.refusal().map_or(Ok(standing.job), |why| Err(refused(why)))
}
