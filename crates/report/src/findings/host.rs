//! Findings about cores, main memory and the time limit.

use gpuacct_record::FaultKind;
use gpuacct_record::units::{GIB, MIB, percent};

use super::rule::{Case, Finding, Rule, ask_for_cores};
use crate::format::{self, count};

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

impl Case<'_> {
    pub fn cores(&self) -> Option<u64> {
        let details = &self.run.record.gpuacct;
        let of_nodes = details.per_node.iter().map(|node| node.host.as_ref()?.cores);
        let of_nodes = of_nodes.reduce(|a, b| a?.checked_add(b?)).flatten();
        let of_nodes = of_nodes.filter(|_| details.per_node.len() as u64 == details.nodes);
        self.run.booking.cpus.or(of_nodes).filter(|cores| (1..1 << 26).contains(cores))
    }

    pub fn cpu_pct(&self) -> Option<u64> {
        self.run.record.gpuacct.cpu_pct()
    }

    /// Gives the cores that the job needs, with a fifth to spare.
    fn cores_needed(&self) -> Option<u64> {
        Some((self.cores()? * self.cpu_pct()? * 6).div_ceil(500).max(1))
    }

    fn cost_of_cores(&self, cores: u64) -> u64 {
        cores * self.secs / CORES_PER_GPU
    }

    fn cost_of_whole_job(&self) -> u64 {
        self.gpus * self.secs + self.cost_of_cores(self.cores().unwrap_or(1))
    }

    fn memory_limit(&self) -> Option<u64> {
        self.run.booking.mem_bytes.or(self.run.record.gpuacct.hostmem_limit)
    }
}

fn serial(case: &Case) -> Option<Finding> {
    let cores = case.cores().filter(|&cores| cores > case.gpus.max(1) && case.gpus <= 1)?;
    let of_one_core = percent(case.run.record.gpuacct.cpusecs?, case.secs)?;
    // A GPU job needs a second core for its data.
    let is_serial = (80..=110).contains(&of_one_core) && cores > 1 + case.gpus;
    let text = format!("The job did one core's worth of work on {cores} cores. It looks serial");
    let fix = format!("#SBATCH --nodes=1 --ntasks=1 --cpus-per-task={}", 1 + case.gpus);
    is_serial.then(|| Finding::new("serial", case.cost_of_cores(cores - 1), text, fix))
}

fn many_cores(case: &Case) -> Option<Finding> {
    let (cores, limit) = (case.cores()?, case.advice.cores_per_gpu);
    if case.gpus == 0 || cores <= limit * case.gpus {
        return None;
    }
    let each = case.cores_needed().map_or(limit, |needed| needed.div_ceil(case.gpus).min(limit));
    let text = format!(
        "{cores} cores for {} leave too few for the node's other GPUs. Ask for fewer",
        count(case.gpus, "GPU")
    );
    let cost = case.cost_of_cores(cores - each * case.gpus);
    let keeps_them_busy = case.cpu_pct() >= Some(case.advice.full_cpu_pct);
    let fix = ask_for_cores(each);
    (!keeps_them_busy).then(|| Finding::new("many_cores", cost, text, fix))
}

fn idle_cpu(case: &Case) -> Option<Finding> {
    let pct = case.cpu_pct().filter(|&pct| pct < case.advice.idle_cpu_pct)?;
    let (cores, shares) = (case.cores()?, if case.gpus > 0 { case.gpus } else { case.nodes });
    let each = case.cores_needed()?.div_ceil(shares);
    let spare = cores.checked_sub(each * shares).filter(|&spare| spare > 0)?;
    let text = format!("The {cores} cores were busy for only {pct} % of the time. Ask for fewer");
    let fix = match case.gpus {
        0 => format!(
            "#SBATCH --cpus-per-task={each}  # for one task a node; or --ntasks-per-node={each}"
        ),
        _ => ask_for_cores(each),
    };
    Some(Finding::new("idle_cpu", case.cost_of_cores(spare), text, fix))
}

fn memory_over_asked(case: &Case) -> Option<Finding> {
    let details = &case.run.record.gpuacct;
    let (peak, limit) = (details.hostmem?, case.memory_limit()?);
    let pct = percent(peak, limit).filter(|&pct| pct < case.advice.low_memory_pct)?;
    // --mem is for each node, so the fullest one counts.
    let fullest = if case.nodes == 1 { peak } else { details.hostmem_max? };
    let enough = fullest.saturating_mul(6) / 5;
    let text = format!(
        "The job used {} of its {} of main memory ({pct} %). Ask for less",
        format::size(peak),
        format::size(limit)
    );
    let cost = (limit.saturating_sub(peak) / GIB).saturating_mul(case.secs) / GIB_PER_GPU;
    let finding = Finding::new("memory_over_asked", cost, text, ask_for_memory(enough));
    (enough < limit / case.nodes).then(|| finding.serious(true))
}

fn out_of_memory(case: &Case) -> Option<Finding> {
    let mut faults = case.run.record.gpuacct.faults.iter();
    let killed = faults.any(|fault| fault.kind == FaultKind::OomKill);
    if !killed && !case.run.is_in_state("OUT_OF_MEMORY") {
        return None;
    }
    let text = "A process ran out of main memory, and was killed. Ask for more, if the node has it"
        .to_owned();
    let fix =
        case.memory_limit().map(|limit| ask_for_memory((limit / case.nodes / 2).saturating_mul(3)));
    let fix = fix.unwrap_or_else(|| "#SBATCH --mem=0  # all of the node's".to_owned());
    Some(Finding::new("out_of_memory", case.cost_of_whole_job(), text, fix).serious(true))
}

fn ask_for_memory(bytes: u64) -> String {
    let size = match bytes.div_ceil(MIB) {
        mib @ ..10_240 => format!("{}M", mib.max(1).next_multiple_of(10)),
        _ => format!("{}G", bytes.div_ceil(GIB)),
    };
    format!("#SBATCH --mem={size}  # for each node, in place of --mem-per-cpu")
}

fn time_over_asked(case: &Case) -> Option<Finding> {
    // A job that failed might have needed it all.
    let limit = case.run.job.time_limit_secs().filter(|_| case.run.is_in_state("COMPLETED"))?;
    let pct = percent(case.secs, limit).filter(|&pct| pct < case.advice.low_time_pct)?;
    let enough = (case.secs * 6 / 5).next_multiple_of(60);
    let text =
        format!("The job took {pct} % of its time limit. With a shorter one it starts sooner");
    let finding = Finding::new("time_over_asked", 0, text, ask_for_time(enough));
    (enough < limit).then(|| finding.serious(pct <= case.advice.very_low_time_pct))
}

fn time_limit_reached(case: &Case) -> Option<Finding> {
    let limit = case.run.job.time_limit_secs().unwrap_or(case.secs);
    let text = "The job was ended at its time limit. Save checkpoints, or ask for more".to_owned();
    let fix = ask_for_time((limit * 3 / 2).next_multiple_of(60)) + "  # if the partition allows it";
    let finding = Finding::new("time_limit_reached", case.cost_of_whole_job(), text, fix);
    case.run.is_in_state("TIMEOUT").then(|| finding.serious(true))
}

fn ask_for_time(secs: u64) -> String {
    format!("#SBATCH --time={}", format::duration(secs))
}
