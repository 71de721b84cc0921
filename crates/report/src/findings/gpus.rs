//! Findings about the GPUs.

use gpuacct_record::units::percent;
use gpuacct_record::{Gpu, Node, Shape, Status};

use super::rule::{Case, Finding, Rule, ask_for_cores};
use crate::format::{self, count};
use crate::mig;

pub const RULES: &[Rule] = &[
    unused,
    slow_start,
    idle_tail,
    mig_fits,
    low_use,
    straggler,
    starved,
    throttled,
    memory_full,
    spread_thin,
];

impl Case<'_> {
    fn used_gpus(&self) -> u64 {
        let details = &self.run.record.gpuacct;
        let by_status = if details.status == Status::Unused { 0 } else { self.gpus };
        details.used_gpus.unwrap_or(by_status).min(self.gpus)
    }

    /// Gives the used GPUs' busy share and their idle seconds. Both are unknown on a shared GPU.
    fn use_of_used_gpus(&self) -> Option<(u64, u64)> {
        let busy = self.time.wasted.and(self.time.busy)?;
        let all = self.time.measured?.saturating_mul(self.used_gpus()).checked_div(self.gpus)?;
        Some((percent(busy, all)?, all.saturating_sub(busy)))
    }

    /// On no more nodes than it takes, at the job's own number for each.
    fn ask_for_gpus(&self, gpus: u64) -> String {
        let nodes = gpus.div_ceil((self.gpus / self.nodes).max(1)).clamp(1, self.nodes);
        match self.nodes {
            1 => format!("#SBATCH --gres=gpu:{gpus}"),
            _ => format!("#SBATCH --nodes={nodes} --gres=gpu:{}", gpus.div_ceil(nodes)),
        }
    }

    /// The shape of a suspended job is of no use, since the suspension looks like idle time.
    fn shape(&self) -> Option<&Shape> {
        let details = &self.run.record.gpuacct;
        details.shape.as_ref().filter(|_| details.suspendedsecs.is_none())
    }

    /// Finds the GPU for which `figure` is largest.
    fn extreme(&self, figure: impl Fn(&Gpu) -> Option<u64>) -> Option<(u64, &Node, &Gpu)> {
        let each = self.run.record.gpuacct.each_gpu();
        each.filter_map(|(node, gpu)| Some((figure(gpu)?, node, gpu)))
            .max_by_key(|&(value, ..)| value)
    }
}

fn unused(case: &Case) -> Option<Finding> {
    let (all, used) = (case.gpus, case.used_gpus());
    let (text, fix) = match used {
        _ if used == all => return None,
        0 => (
            format!(
                "The job never used its {}. If the program needs none, ask for none",
                count(all, "GPU")
            ),
            "#SBATCH --gres=none".to_owned(),
        ),
        _ => (
            format!(
                "The job used only {used} of its {all} GPUs. Ask for those that the program uses"
            ),
            case.ask_for_gpus(used),
        ),
    };
    Some(Finding::new("unused_gpu", (all - used) * case.secs, text, fix).serious(true))
}

fn low_use(case: &Case) -> Option<Finding> {
    let (pct, idle) = case.use_of_used_gpus().filter(|&(pct, _)| pct < case.advice.low_gpu_pct)?;
    // A slow start and an idle tail have findings of their own.
    let ends =
        case.shape().map_or(0, |shape| shape.first_use_secs.saturating_add(shape.idle_tail_secs));
    let cost = idle.saturating_sub(ends.saturating_mul(case.used_gpus()));
    let enough = (case.used_gpus() * pct).div_ceil(case.advice.efficient_pct.max(1)).max(1);
    let (text, fix) = match case.used_gpus() {
        1 => (
            format!("The GPU was busy for only {pct} % of the time. See what it waits for"),
            "srun nsys profile --stats=true PROGRAM".to_owned(),
        ),
        used => (
            format!("The {used} GPUs in use were busy for only {pct} % of the time. Try fewer"),
            case.ask_for_gpus(enough.min(used - 1)),
        ),
    };
    Some(Finding::new("low_gpu_use", cost, text, fix).serious(pct < case.advice.very_low_gpu_pct))
}

fn mig_fits(case: &Case) -> Option<Finding> {
    let job = mig::candidate(case.run, case.advice)
        .filter(|candidate| candidate.busy_pct < case.advice.mig_pct)?;
    let (profile, memory) = (job.fits?, format::size(job.peak_bytes));
    let text = format!("At {} % busy and {memory}, a slice of a GPU would do", job.busy_pct);
    let cost = case.secs * 7_u64.saturating_sub(profile.slices) / 7;
    let doubt = if case.advice.mig_profiles.is_empty() { "  # if the site offers it" } else { "" };
    Some(Finding::new("mig_fits", cost, text, format!("#SBATCH --gres=gpu:{profile}:1{doubt}")))
}

/// Judges `secs` in which no GPU was busy. They count if they are `limit_pct` of the job or more.
fn idle_end(case: &Case, secs: u64, limit_pct: u64) -> Option<(u64, String)> {
    let secs = secs.min(case.secs);
    let pct = percent(secs, case.secs).filter(|&pct| pct >= limit_pct && secs > 0)?;
    Some((secs * case.used_gpus(), format!("{} ({pct} % of the job)", format::duration(secs))))
}

fn slow_start(case: &Case) -> Option<Finding> {
    let (cost, span) = idle_end(case, case.shape()?.first_use_secs, case.advice.slow_start_pct)?;
    let text = format!("No GPU worked for the first {span}. Prepare in a job without GPUs");
    let fix = "sbatch --dependency=afterok:$(sbatch --parsable prepare.sh) job.sh";
    Some(Finding::new("slow_start", cost, text, fix.to_owned()))
}

fn idle_tail(case: &Case) -> Option<Finding> {
    let (cost, span) = idle_end(case, case.shape()?.idle_tail_secs, case.advice.idle_tail_pct)?;
    let text = format!("No GPU worked for the last {span}. Leave that part to a job without GPUs");
    let fix = "sbatch --dependency=afterok:$SLURM_JOB_ID finish.sh";
    Some(Finding::new("idle_tail", cost, text, fix.to_owned()))
}

fn straggler(case: &Case) -> Option<Finding> {
    let straggler = case.shape()?.straggler.as_ref()?;
    let behind = straggler.others_pct.saturating_sub(straggler.busy_pct).min(100);
    let (cure, fix) = match case.nodes {
        1 => (
            "Give each GPU a task, and each task as much work",
            "--ntasks-per-gpu=1  # in place of --ntasks-per-node".to_owned(),
        ),
        _ => (
            "If its share of the work is fair, avoid the node",
            format!("--exclude={}", straggler.node),
        ),
    };
    let text = format!(
        "{} GPU {} was {} % busy, and the others {} %. {cure}",
        straggler.node, straggler.gpu, straggler.busy_pct, straggler.others_pct
    );
    (behind >= case.advice.straggler_points).then(|| {
        Finding::new("straggler", behind * case.secs / 100, text, format!("#SBATCH {fix}"))
    })
}

fn starved(case: &Case) -> Option<Finding> {
    let (pct, idle) =
        case.use_of_used_gpus().filter(|&(pct, _)| pct < case.advice.efficient_pct)?;
    let cpu_pct = case.cpu_pct().filter(|&pct| pct >= case.advice.full_cpu_pct)?;
    let text = format!(
        "GPU use was {pct} % while the cores were {cpu_pct} % busy. More cores may feed it faster"
    );
    let fix =
        ask_for_cores((2 * case.cores()?).div_ceil(case.used_gpus())) + ", if the node has them";
    Some(Finding::new("starved_gpu", idle, text, fix).serious(pct < case.advice.very_low_gpu_pct))
}

fn throttled(case: &Case) -> Option<Finding> {
    let share =
        |gpu: &Gpu| gpu.throttled_pct(Some(case.secs * 1000)).filter(|_| gpu.used == Some(true));
    let (pct, node, gpu) = case.extreme(share)?;
    let by = gpu.throttle_ms.as_ref()?;
    let (cause, cure, fix) = if by.thermal >= by.power.max(by.board_limit) {
        ("heat", "Tell the site, and avoid the node", format!("#SBATCH --exclude={}", node.name))
    } else {
        ("its power limit", "To see the limit", "srun nvidia-smi -q -d POWER".to_owned())
    };
    let text = format!(
        "{} GPU {} was slowed by {cause} for {pct} % of the job. {cure}",
        node.name, gpu.index
    );
    // Lowered clocks cost about a tenth of the speed, and the other GPUs wait.
    let cost = pct * case.secs * case.used_gpus() / 1000;
    (pct >= case.advice.throttled_pct).then(|| Finding::new("throttled", cost, text, fix))
}

fn memory_full(case: &Case) -> Option<Finding> {
    let (pct, node, gpu) = case.extreme(|gpu| percent(gpu.peak_bytes?, gpu.total_bytes?))?;
    let text = format!(
        "{} GPU {} had {pct} % of its memory in use. A larger problem will need more GPUs",
        node.name, gpu.index
    );
    let fix = case.ask_for_gpus(case.gpus * 2) + "  # only then, and if the node has them";
    (pct >= case.advice.full_gpu_memory_pct).then(|| Finding::new("gpu_memory_full", 0, text, fix))
}

fn spread_thin(case: &Case) -> Option<Finding> {
    let each_has = case.run.record.gpuacct.node_gpus.filter(|&gpus| gpus > 0)?;
    let enough = case.gpus.div_ceil(each_has);
    if !(1..case.nodes).contains(&enough) {
        return None;
    }
    let text = format!(
        "The {} GPUs were spread over {} nodes, which have {each_has} each. Pack them",
        case.gpus, case.nodes
    );
    let fix = match case.gpus % enough {
        0 => format!("#SBATCH --nodes={enough} --gres=gpu:{}", case.gpus / enough),
        _ => format!("#SBATCH --nodes={enough} --gpus={}", case.gpus),
    };
    // Traffic between nodes costs a job about a tenth.
    Some(Finding::new("spread_thin", case.gpus * case.secs / 10, text, fix))
}
