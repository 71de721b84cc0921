//! Findings about cores, main memory and the time limit.

use gpuacct_record::units::{GIB, MIB, percent};
use gpuacct_record::{FaultKind, State};

use super::rule::{Finding, Rule};
use crate::case::{Case, mib_to_hold, minutes_to_hold};
use crate::format::{self, count};
use crate::plan::Adjustment;

pub const RULES: &[Rule] = &[
    out_of_memory,
    time_limit_reached,
    serial,
    many_cores,
    idle_cpu,
    memory_over_asked,
    time_over_asked,
];

/// When findings are ranked, one GPU is worth about this many cores.
const CORES_PER_GPU: u64 = 50;
const GIB_PER_GPU: u64 = 400;
/// Less than the first figure is not worth a finding, and less than the second is not serious.
const FREED_ON_A_NODE_BYTES: [u64; 2] = [256 * MIB, 32 * GIB];
const FREED_SECS: [u64; 2] = [600, 3600];

impl Case<'_> {
    pub(super) fn cost_of_cores(&self, cores: u64) -> u64 {
        cores * self.secs / CORES_PER_GPU
    }

    pub fn cost_of_whole_job(&self) -> u64 {
        self.gpus * self.secs + self.cost_of_cores(self.cores().unwrap_or(1))
    }
}

fn serial(case: &Case) -> Option<Finding> {
    // A GPU job needs a second core for its data.
    let cores = case.cores().filter(|&cores| cores > 1 + case.gpus && case.gpus <= 1)?;
    let of_one_core = percent(case.run.record.gpuacct.cpusecs?, case.secs)?;
    let seen = format!("The job did one core's worth of work on {cores} cores, so it looks serial");
    let finding =
        Finding::new("serial", case.cost_of_cores(cores - 1), seen, "Ask for fewer cores");
    (80..=110)
        .contains(&of_one_core)
        .then(|| finding.adjusting(Adjustment::FewerCores(1 + case.gpus)))
}

fn many_cores(case: &Case) -> Option<Finding> {
    let (cores, fair) = (case.cores()?, case.advice.cores_per_gpu * case.gpus);
    let needed = case.cores_needed().unwrap_or(fair);
    // The need varies from run to run, so a job that has followed this must not hear it again.
    if case.gpus == 0 || cores <= fair.max(needed + needed / 8) {
        return None;
    }
    let seen = format!(
        "{cores} cores for {} leave too few for the node's other GPUs",
        count(case.gpus, "GPU")
    );
    let finding =
        Finding::new("many_cores", case.cost_of_cores(cores - needed), seen, "Ask for fewer cores");
    Some(finding.adjusting(Adjustment::FewerCores(needed)))
}

fn idle_cpu(case: &Case) -> Option<Finding> {
    let pct = case.cpu_pct().filter(|&pct| pct < case.advice.idle_cpu_pct)?;
    // Each GPU needs a core to drive it.
    let (cores, needed) =
        (case.cores()?, case.cores_needed()?.next_multiple_of(case.gpus.max(case.nodes)));
    let spare = cores.checked_sub(needed).filter(|&spare| spare > 0)?;
    let seen = format!("The {cores} cores were busy for only {pct} % of the time");
    let finding = Finding::new("idle_cpu", case.cost_of_cores(spare), seen, "Ask for fewer cores");
    Some(finding.adjusting(Adjustment::FewerCores(needed)))
}

fn memory_over_asked(case: &Case) -> Option<Finding> {
    let (peak, limit) = (case.run.record.gpuacct.hostmem?, case.memory_limit()?);
    let pct = percent(peak, limit).filter(|&pct| pct < case.advice.low_memory_pct)?;
    let seen = format!(
        "The job used {} of its {} of main memory ({pct} %)",
        format::size(peak),
        format::size(limit)
    );
    // Each node gets the same, so the fullest one counts, in the job's largest attempt.
    let earlier = case
        .run
        .record
        .gpuacct
        .request
        .as_ref()
        .and_then(|request| request.earlier.as_ref()?.hostmem);
    let needed = mib_to_hold(case.fullest_node()?.max(earlier.unwrap_or(0) / case.nodes))
        .saturating_mul(MIB);
    let (had, [least, serious]) = (limit / case.nodes, FREED_ON_A_NODE_BYTES);
    let freed = had.checked_sub(needed).filter(|&freed| freed >= least.max(had / 3))?;
    let cost = (freed / MIB).saturating_mul(case.nodes * case.secs) / (GIB_PER_GPU * 1024);
    let finding = Finding::new("memory_over_asked", cost, seen, "Ask for less memory");
    Some(finding.adjusting(Adjustment::LessMemory).serious(freed >= serious))
}

fn out_of_memory(case: &Case) -> Option<Finding> {
    let mut faults = case.run.record.gpuacct.faults.iter();
    let killed =
        faults.any(|fault| fault.kind == FaultKind::OomKill) || case.run.job.is(State::OutOfMemory);
    let seen = "A process ran out of main memory, and was killed".to_owned();
    let finding =
        Finding::new("out_of_memory", case.cost_of_whole_job(), seen, "Ask for more memory");
    killed.then(|| finding.adjusting(Adjustment::MoreMemory).serious(true))
}

fn time_over_asked(case: &Case) -> Option<Finding> {
    // A job that failed might have needed it all.
    let limit = case.run.job.time_limit_secs().filter(|_| case.run.job.is(State::Completed))?;
    let pct = percent(case.elapsed_secs, limit).filter(|&pct| pct < case.advice.low_time_pct)?;
    let seen = format!("The job took {pct} % of its time limit");
    let finding = Finding::new(
        "time_over_asked",
        0,
        seen,
        "Ask for less time, so that the job starts sooner",
    );
    let [least, serious] = FREED_SECS;
    let freed = limit
        .checked_sub(minutes_to_hold(case.elapsed_secs) * 60)
        .filter(|&freed| freed >= least)?;
    Some(
        finding
            .adjusting(Adjustment::LessTime)
            .serious(pct <= case.advice.very_low_time_pct && freed >= serious),
    )
}

fn time_limit_reached(case: &Case) -> Option<Finding> {
    let tail_pct = case.idle_ends().and_then(|[_, tail_secs]| percent(tail_secs, case.secs));
    // More time would only let a job idle for longer.
    let was_idle =
        (case.gpus > 0 && case.used_gpus() == 0) || tail_pct >= Some(case.advice.idle_tail_pct);
    let finding = |cure| {
        let seen = "The job was ended at its time limit".to_owned();
        Finding::new("time_limit_reached", case.cost_of_whole_job(), seen, cure).serious(true)
    };
    // A server or a notebook runs until it is stopped.
    (case.run.job.is(State::Timeout) && case.purpose().is_none()).then(|| {
        if was_idle {
            finding("Find out why the GPUs were idle by then")
        } else {
            finding("Save checkpoints, or ask for more time").adjusting(Adjustment::MoreTime)
        }
    })
}
