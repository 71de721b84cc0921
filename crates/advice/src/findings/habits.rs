//! Findings from the job's script. A habit counts only where the figures don't speak against it.

use gpuacct_record::Status;

use super::rule::Finding;
use crate::case::Case;
use crate::plan::Adjustment;

/// A sleep counts only if the job stood still for this share of its time.
const STALLED_PCT: u64 = 10;

pub fn findings<'a>(case: &'a Case) -> impl Iterator<Item = Finding> + 'a {
    let script = &case.run.record.gpuacct.script;
    script.iter().filter_map(|(name, lines)| finding(case, name, lines))
}

fn finding(case: &Case, name: &str, lines: &[u32]) -> Option<Finding> {
    let details = &case.run.record.gpuacct;
    let numbers: Vec<_> = lines.iter().map(u32::to_string).collect();
    let place = match numbers.len() {
        0 => "The script".to_owned(),
        1 => format!("Script line {}", numbers[0]),
        _ => format!("Script lines {}", numbers.join(", ")),
    };
    let all_gpu_time = case.gpus * case.secs;
    let no_gpu_worked = details.status == Status::Unused;
    let finding =
        |cost, seen: &str, cure| Finding::new(name, cost, format!("{place}: {seen}"), cure);
    Some(match name {
        "sleep" if stalled_secs(case)?.min(slept_secs(case)) * 100 >= case.secs * STALLED_PCT => {
            finding(0, "a sleep may have held the job idle", "Do the waiting outside the job")
        }
        "no_srun" if !several_nodes_worked(case) => {
            let cost = case.gpus.max(1) * case.secs * (case.nodes - 1) / case.nodes;
            let seen = "with no srun, only the first node works";
            finding(cost, seen, "Ask for one node, or use srun").adjusting(Adjustment::NoIdleNodes)
        }
        "cpu_gromacs" if no_gpu_worked => {
            let cure = "Load a {build} build of GROMACS, and have it insist on a GPU";
            finding(all_gpu_time, "mdrun used no GPU", cure).with_command("gmx mdrun -nb gpu")
        }
        "cpu_amber" if no_gpu_worked => {
            finding(all_gpu_time, "this is AMBER's CPU build", "Run the build for GPUs")
                .with_command("{pmemd}")
        }
        "gromacs_launcher" if case.cpu_pct().is_some_and(|pct| pct < case.advice.full_cpu_pct) => {
            finding(all_gpu_time / 2, "without srun, mdrun has one MPI rank", "Start it with srun")
                .with_command("srun gmx_mpi mdrun ...")
        }
        "gromacs_threads" => finding(
            all_gpu_time / 4,
            "mdrun's -nt is not the job's cores",
            "Have it follow the job",
        )
        .with_command("gmx mdrun -nt $SLURM_CPUS_ON_NODE ..."),
        "gromacs_nodes" => {
            let seen = "this build of GROMACS can't span nodes";
            finding(all_gpu_time.max(1), seen, "Ask for one node, or run the MPI build")
                .with_command("srun gmx_mpi mdrun ...")
        }
        "gromacs_grompp"
            if case.gpus > 0 && stalled_secs(case)? * 100 >= case.secs * STALLED_PCT =>
        {
            finding(0, "the GPUs idle during grompp", "Run it before you submit")
        }
        _ => {
            let pattern = case.advice.patterns.iter().find(|pattern| pattern.name == name)?;
            // A site's own words come before the built-in findings that cost nothing.
            Finding {
                fix: pattern.fix.clone(),
                ..finding(1, pattern.text.trim_end_matches(['.', ':']), "")
            }
        }
    })
}

/// Gives the most that the script's sleeps can have held up. A server or a notebook is meant to wait,
/// and another component may have been at work.
fn slept_secs(case: &Case) -> u64 {
    if case.purpose().is_some() || case.run.component().is_some() {
        return 0;
    }
    case.script().and_then(|script| script.sleep_secs).unwrap_or(u64::MAX)
}

/// Gives the seconds for which no GPU is known to have worked, or without GPUs, not even one core.
fn stalled_secs(case: &Case) -> Option<u64> {
    let details = &case.run.record.gpuacct;
    let secs = match details.status {
        Status::Used => {
            let [start, tail] = case.idle_ends()?;
            case.shape()?.longest_gap_secs.saturating_add(start + tail)
        }
        _ => case.secs.saturating_sub(details.cpusecs?),
    };
    Some(secs.min(case.secs))
}

/// Several nodes can work without an srun in the script, as when another script calls it.
fn several_nodes_worked(case: &Case) -> bool {
    let details = &case.run.record.gpuacct;
    let worked = details.per_node.iter().filter(|node| case.worked_on(node));
    worked.count() > 1 || details.used_gpus > Some(case.gpus.div_ceil(case.nodes))
}
