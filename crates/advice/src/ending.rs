//! How a job ended, in words.

use gpuacct_record::{Cause, FaultKind, Run, State};

/// Slurm's states for a job that is not known to have completed.
const ENDINGS: [(State, &str); 10] = [
    (State::Completing, "Ended: Slurm's database has not said yet how."),
    (State::Timeout, "Timed out: Slurm ended the job at its time limit."),
    (State::OutOfMemory, "Killed: the job ran out of main memory."),
    (State::Failed, "Failed: the job ended with an error."),
    (State::Cancelled, "Cancelled: the job was stopped before its end."),
    (State::NodeFail, "Cut short: one of the job's nodes failed."),
    (State::BootFail, "Cut short: one of the job's nodes did not start."),
    (State::Preempted, "Preempted: Slurm gave the job's nodes to another job."),
    (State::Requeued, "Requeued: this attempt was stopped, and the job went back into the queue."),
    (State::Deadline, "Cut short: the job reached its deadline."),
];

/// Gives `None` for a job that completed, is still running, or whose state is not listed.
pub fn bad_ending(run: &Run) -> Option<&'static str> {
    ENDINGS
        .into_iter()
        .find(|(state, _)| run.job.state.as_ref() == Some(state))
        .map(|(_, sentence)| sentence)
}

/// A job that was cancelled, preempted or timed out has not failed.
pub fn has_failed(run: &Run) -> bool {
    use State::{BootFail, Failed, NodeFail, OutOfMemory};
    matches!(run.job.state, Some(Failed | OutOfMemory | NodeFail | BootFail))
}

/// Whether the job was stopped before it had either finished or used up its time.
pub fn ended_early(run: &Run) -> bool {
    bad_ending(run).is_some() && !run.job.is(State::Timeout) && !run.job.is(State::Completing)
}

/// Gives the error in the job's output, where it adds to what the job's state says.
pub fn shown_cause(run: &Run) -> Option<&Cause> {
    // A job that has just ended may prove to have completed.
    let is_told = [State::Timeout, State::OutOfMemory, State::Completing]
        .into_iter()
        .any(|state| run.job.is(state));
    run.cause().filter(|_| !is_told)
}

/// Whether the job ended because a process was killed for its main memory.
pub fn ran_out_of_memory(run: &Run) -> bool {
    let had_kill = run.record.gpuacct.faults.iter().any(|fault| fault.kind == FaultKind::OomKill);
    let follows_from_kill =
        |cause: &Cause| ["process_killed", "data_loader_killed"].contains(&cause.kind.as_str());
    run.job.is(State::OutOfMemory)
        || (had_kill && has_failed(run) && run.cause().is_none_or(follows_from_kill))
}
