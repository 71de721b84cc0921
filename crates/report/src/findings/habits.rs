//! Findings from the job's script. A habit counts only where the figures don't speak against it.

use gpuacct_record::Status;

use super::rule::{Case, Finding};

const HARDLY_IDLE_PCT: u64 = 95;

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
    let (cost, text, fix) = match name {
        "sleep" if case.time.busy_pct().or(case.cpu_pct()) < Some(HARDLY_IDLE_PCT) => (
            0,
            "sleep holds the allocation idle. To start later instead",
            "#SBATCH --begin=now+1hour",
        ),
        "no_srun" if !several_nodes_worked(case) => (
            case.gpus.max(1) * case.secs * (case.nodes - 1) / case.nodes,
            "several nodes and no srun, so only the first one works. Start the program with",
            "srun PROGRAM",
        ),
        "cpu_gromacs" if no_gpu_worked => (
            all_gpu_time,
            "GROMACS ran without a GPU. Load a CUDA build, and have it insist on one",
            "gmx mdrun -nb gpu",
        ),
        "cpu_amber" if no_gpu_worked => {
            (all_gpu_time, "this is AMBER's CPU build. The one for GPUs is", "pmemd.cuda")
        }
        _ => {
            let pattern = case.advice.patterns.iter().find(|pattern| pattern.name == name)?;
            let text = format!("{place}: {}", pattern.text.trim_end_matches(['.', ':']));
            // A site's own words come before the built-in findings that cost nothing.
            let finding = Finding::new(name, 1, text, String::new());
            return Some(Finding { fix: pattern.fix.clone(), ..finding });
        }
    };
    Some(Finding::new(name, cost, format!("{place}: {text}"), fix.to_owned()))
}

/// Several nodes can work without an srun in the script, as when another script calls it.
fn several_nodes_worked(case: &Case) -> bool {
    let details = &case.run.record.gpuacct;
    let worked = details.per_node.iter().filter(|node| {
        let cpu_ms = node.host.as_ref().and_then(|host| host.cpu_ms);
        node.held_ms > Some(0) || cpu_ms > Some(case.secs * 100)
    });
    worked.count() > 1 || details.used_gpus > Some(case.gpus.div_ceil(case.nodes))
}
