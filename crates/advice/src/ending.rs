//! How a job ended, in words.

use gpuacct_record::{Cause, Run};

/// A report has this state if slurmdbd was too slow to give the real one.
pub const UNTOLD: &str = "COMPLETING";
/// Slurm's states for a job that is not known to have completed.
const ENDINGS: [(&str, &str); 10] = [
    (UNTOLD, "Ended: Slurm's database has not said yet how."),
    ("TIMEOUT", "Timed out: Slurm ended the job at its time limit."),
    ("OUT_OF_MEMORY", "Killed: the job ran out of main memory."),
    ("FAILED", "Failed: the job ended with an error."),
    ("CANCELLED", "Cancelled: the job was stopped before its end."),
    ("NODE_FAIL", "Cut short: one of the job's nodes failed."),
    ("BOOT_FAIL", "Cut short: one of the job's nodes did not start."),
    ("PREEMPTED", "Preempted: Slurm gave the job's nodes to another job."),
    ("REQUEUED", "Requeued: this attempt was stopped, and the job went back into the queue."),
    ("DEADLINE", "Cut short: the job reached its deadline."),
];

/// Gives `None` for a job that completed, is still running, or whose state is not listed.
pub fn bad_ending(run: &Run) -> Option<&'static str> {
    ENDINGS.iter().find(|(state, _)| run.is_in_state(state)).map(|&(_, sentence)| sentence)
}

/// Whether the job was stopped before it had either finished or used up its time.
pub fn ended_early(run: &Run) -> bool {
    bad_ending(run).is_some() && !run.is_in_state("TIMEOUT") && !run.is_in_state(UNTOLD)
}

/// Gives the error in the job's output, where it adds to what the job's state says.
pub fn shown_cause(run: &Run) -> Option<&Cause> {
    let cause = run.record.gpuacct.output.as_ref()?.cause.as_ref()?;
    let repeats = [("time_limit", "TIMEOUT"), ("host_out_of_memory", "OUT_OF_MEMORY")];
    let is_repeat =
        repeats.iter().any(|(kind, state)| cause.kind == *kind && run.is_in_state(state));
    (!is_repeat && !run.is_in_state("COMPLETED") && !run.is_in_state(UNTOLD)).then_some(cause)
}
