//! Findings about the GPUs.

use gpuacct_record::units::percent;
use gpuacct_record::{Gpu, Node, Purpose, Shape};

use super::rule::{Finding, Rule};
use crate::case::Case;
use crate::ending::{bad_ending, ended_early};
use crate::format::{self, count};
use crate::mig;
use crate::plan::Adjustment;
use crate::verdict::needs_gpu_memory;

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

/// A model that fills this share of a GPU's memory may take this long to load.
const LARGE_MODEL_PCT: u64 = 50;
const LOADING_SECS: u64 = 1800;

impl Case<'_> {
    /// Whether the job had its GPUs open from the start, and filled them, as when it loads a model.
    fn was_loading(&self, idle_secs: u64) -> bool {
        let details = &self.run.record.gpuacct;
        let open_ms = details.per_node.iter().filter_map(|node| node.held_ms).max().unwrap_or(0);
        let tail_secs = self.idle_ends().map_or(0, |[_, tail]| tail);
        let fullest = self.extreme(|gpu| percent(gpu.peak_bytes?, gpu.total_bytes?));
        idle_secs <= LOADING_SECS
            && open_ms / 1000 + tail_secs + idle_secs / 2 >= self.secs
            && fullest.is_some_and(|(pct, ..)| pct >= LARGE_MODEL_PCT)
    }

    /// Gives the used GPUs' busy share and their idle seconds. Both are unknown on a shared GPU.
    fn use_of_used_gpus(&self) -> Option<(u64, u64)> {
        let busy = self.time.wasted.and(self.time.busy)?;
        let all = self.time.own()?.saturating_mul(self.used_gpus()).checked_div(self.gpus)?;
        Some((percent(busy, all)?, all.saturating_sub(busy).min(self.time.idle?)))
    }

    /// The shape of a suspended job is of no use, since the suspension looks like idle time.
    pub(super) fn shape(&self) -> Option<&Shape> {
        let details = &self.run.record.gpuacct;
        details.shape.as_ref().filter(|_| details.suspendedsecs.is_none())
    }

    /// Gives the seconds in which no GPU was busy at the start of the job's own time, and at its end.
    pub(super) fn idle_ends(&self) -> Option<[u64; 2]> {
        let own = self.shape().and(self.run.own_time())?;
        Some(
            [own.first_use_secs?, own.idle_tail_secs?]
                .map(|secs| self.within_waste(secs, self.gpus)),
        )
    }

    /// Shortens a time in which so many GPUs did no work, so that it fits the account. The two are
    /// measured apart, and can differ by the lag of the readings.
    pub(super) fn within_waste(&self, secs: u64, gpus: u64) -> u64 {
        secs.min(self.secs).min(
            (self.time.unused() as f64 / self.gpu_secs(1000, gpus).max(1) as f64 * 1000.0) as u64,
        )
    }

    /// Gives the GPU time of so many of the job's GPUs, which may be shares.
    pub(super) fn gpu_secs(&self, secs: u64, gpus: u64) -> u64 {
        let permille = self.run.record.gpuacct.gpu_share_permille.unwrap_or(1000).min(1000);
        secs * gpus * permille / 1000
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
    // The other programs on a command's GPU may have worked for it.
    if case.run.record.gpuacct.command && case.run.record.gpuacct.shares_a_gpu() {
        return None;
    }
    let script = &case.run.record.gpuacct.script;
    // These programs have findings of their own, which say how to make them use the GPUs.
    let could_use_them =
        used == 0 && ["cpu_gromacs", "cpu_amber"].iter().any(|name| script.contains_key(*name));
    let software = &case.run.record.gpuacct.software;
    let loaded = software.loaded_runtime(case.run.record.gpuacct.vendor());
    let framework = software.frameworks.first().filter(|_| used == 0 && loaded == Some(false));
    let has_runtime = used == 0 && loaded == Some(true);
    let never = || format!("The job never used its {}", count(all, "GPU"));
    let (seen, cure) = match used {
        _ if used == all => return None,
        _ if could_use_them => (never(), "Run the program's build for GPUs"),
        _ if has_runtime => (
            format!("{}, though it loaded {{runtime}}", never()),
            "Tell the program to use the GPU",
        ),
        _ if framework.is_some() => (
            format!("{}, and its {} loaded no {{runtime}}", never(), framework?),
            "Install a build for GPUs",
        ),
        0 if loaded == Some(false) => {
            (format!("{}, and no program was seen to load {{runtime}}", never()), "Ask for no GPU")
        }
        0 => (never(), "If the program needs no GPU, ask for none"),
        _ => (
            format!("The job used only {used} of its {all} GPUs"),
            "Ask for the GPUs that the program uses",
        ),
    };
    let finding = Finding::of_waste(
        "unused_gpu",
        case.gpu_secs(case.secs, all - used).min(case.time.unused()),
        seen,
        cure,
    )
    .serious(true);
    let keeps_them = could_use_them || has_runtime || framework.is_some();
    Some(if keeps_them { finding } else { finding.adjusting(Adjustment::NoUnusedGpus) })
}

fn low_use(case: &Case) -> Option<Finding> {
    let (pct, idle) = case.use_of_used_gpus().filter(|&(pct, _)| pct < case.advice.low_gpu_pct)?;
    // A slow start and an idle tail have findings of their own.
    let ends = case.idle_ends().map_or(0, |[start, tail]| start + tail);
    let cost = idle.saturating_sub(ends.saturating_mul(case.used_gpus()));
    // Only the time between those says how many GPUs the work needs.
    let working_pct = (pct * case.secs / case.secs.saturating_sub(ends).max(1)).min(100);
    let enough = (case.used_gpus() * working_pct).div_ceil(case.advice.efficient_pct.max(1)).max(1);
    let finding = |seen, cure| Finding::of_waste("low_gpu_use", cost, seen, cure);
    let seen = match case.used_gpus() {
        1 => format!("The GPU was busy for only {pct} % of the time"),
        used => format!("The {used} GPUs in use were busy for only {pct} % of the time"),
    };
    let finding = if enough < case.used_gpus() {
        finding(seen, "Try fewer GPUs").adjusting(Adjustment::FewerGpus(enough))
    } else if case.purpose() == Some(Purpose::Server) {
        finding(seen, "Send the server more requests, or stop it between uses")
    } else if case.purpose() == Some(Purpose::Interactive) {
        finding(seen, "Write the code without a GPU, and run it as a batch job")
    } else {
        finding(seen, "Find out what the program waits for").with_command("srun {profile} PROGRAM")
    };
    let is_serious = pct < case.advice.very_low_gpu_pct && !ended_early(case.run);
    (!needs_gpu_memory(case.run, case.advice)).then(|| finding.serious(is_serious))
}

/// It names only a profile that the site has listed, or that the job's partition has.
fn mig_fits(case: &Case) -> Option<Finding> {
    let types = case.limits().into_iter().flat_map(|limits| &limits.mig);
    let types: Vec<_> =
        types.filter_map(|name| Some((mig::profile_of_type(name)?, name))).collect();
    let listed = &case.advice.mig_profiles;
    let offered = if listed.is_empty() {
        types.iter().map(|&(profile, _)| profile).collect()
    } else {
        listed.clone()
    };
    let job = mig::among(case.run, case.advice, |_| Some(offered))
        .filter(|candidate| candidate.busy_pct < case.advice.mig_pct)?;
    let (profile, memory) = (job.fits?, format::size(job.peak_bytes));
    let in_partition = types.iter().find(|(known, _)| *known == profile);
    let gpu_type = in_partition.map_or(profile.to_string(), |&(_, name)| name.clone());
    let seen =
        format!("At {} % busy and {memory}, the job fits the MIG profile {profile}", job.busy_pct);
    let cost = case.secs * 7_u64.saturating_sub(profile.slices) / 7;
    let adjustment = Adjustment::Slice { gpu_type, slices: profile.slices };
    Some(Finding::new("mig_fits", cost, seen, "Ask for a slice of a GPU").adjusting(adjustment))
}

/// Judges `secs` in which no GPU was busy. They count if they are `limit_pct` of the job or more.
fn idle_end(case: &Case, secs: u64, limit_pct: u64) -> Option<(u64, String)> {
    let pct = percent(secs, case.secs).filter(|&pct| pct >= limit_pct && secs > 0)?;
    Some((
        case.gpu_secs(secs, case.used_gpus()),
        format!("{} ({pct} % of the job)", format::duration(secs)),
    ))
}

fn slow_start(case: &Case) -> Option<Finding> {
    let secs = Some(case.idle_ends()?[0])
        .filter(|&secs| case.purpose().is_none() && !case.was_loading(secs))?;
    let (cost, span) = idle_end(case, secs, case.advice.slow_start_pct)?;
    let seen = format!("No GPU worked for the first {span}");
    let finding = Finding::of_waste("slow_start", cost, seen, "Prepare in a job without GPUs");
    // A run that was stopped early is mostly start.
    (!ended_early(case.run)).then(|| {
        finding.with_command("sbatch --dependency=afterok:$(sbatch --parsable prepare.sh) job.sh")
    })
}

fn idle_tail(case: &Case) -> Option<Finding> {
    let (cost, span) = idle_end(case, case.idle_ends()?[1], case.advice.idle_tail_pct)?;
    let finding = |cure| {
        Finding::of_waste("idle_tail", cost, format!("No GPU worked for the last {span}"), cure)
    };
    Some(match case.purpose() {
        Some(Purpose::Server) => finding("Stop the server after its last request"),
        Some(Purpose::Interactive) => finding("End the session when you stop working"),
        None if bad_ending(case.run).is_some() => {
            finding("Find out why the program stopped working")
        }
        None => finding("Finish in a job without GPUs")
            .with_command("sbatch --dependency=afterok:$SLURM_JOB_ID finish.sh"),
    })
}

/// The least busy GPU has had less work or a later start. That is no reason to avoid its node.
fn straggler(case: &Case) -> Option<Finding> {
    let straggler = case.shape()?.straggler.as_ref()?;
    let behind = straggler.others_pct.saturating_sub(straggler.busy_pct).min(100);
    let seen = format!(
        "{} GPU {} was {} % busy, and the others {} %",
        straggler.node, straggler.gpu, straggler.busy_pct, straggler.others_pct
    );
    let cure = "Give each GPU as much work, from the start";
    (behind >= case.advice.straggler_points)
        .then(|| Finding::new("straggler", behind * case.secs / 100, seen, cure))
}

fn starved(case: &Case) -> Option<Finding> {
    let (pct, idle) =
        case.use_of_used_gpus().filter(|&(pct, _)| pct < case.advice.efficient_pct)?;
    let cpu_pct = case.cpu_pct().filter(|&pct| pct >= case.advice.full_cpu_pct)?;
    let seen = format!("GPU use was {pct} % while the cores were {cpu_pct} % busy");
    let finding = Finding::of_waste("starved_gpu", idle, seen, "Feed the GPUs with more cores");
    Some(finding.adjusting(Adjustment::MoreCores).serious(pct < case.advice.very_low_gpu_pct))
}

/// Healthy training sits at its power cap, so that is no finding.
fn throttled(case: &Case) -> Option<Finding> {
    let share =
        |gpu: &Gpu| percent(gpu.ailing_ms().filter(|_| gpu.used == Some(true))?, case.secs * 1000);
    let (pct, node, gpu) =
        case.extreme(share).filter(|&(pct, ..)| pct >= case.advice.throttled_pct.max(1))?;
    let (by, pct) = (gpu.throttle_ms.as_ref()?, pct.min(100));
    let cause = if by.thermal.max(by.hardware_thermal) > by.power_brake {
        "heat"
    } else {
        "the power brake"
    };
    let seen =
        format!("{} GPU {} was slowed by {cause} for {pct} % of the job", node.name, gpu.index);
    // Lowered clocks cost about a tenth of the speed, and the other GPUs wait.
    let cost = pct * case.secs * case.used_gpus() / 1000;
    Some(
        Finding::new("throttled", cost, seen, "Tell the site about the slowed GPU")
            .adjusting(Adjustment::Avoid(node.name.clone())),
    )
}

fn memory_full(case: &Case) -> Option<Finding> {
    let (pct, node, gpu) = case.extreme(|gpu| percent(gpu.peak_bytes?, gpu.total_bytes?))?;
    let seen = format!("{} GPU {} had {pct} % of its memory in use", node.name, gpu.index);
    let cure = "Plan on more GPUs for a larger problem";
    // A server takes all the memory that it may, for its cache.
    (pct >= case.advice.full_gpu_memory_pct && case.purpose() != Some(Purpose::Server))
        .then(|| Finding::new("gpu_memory_full", 0, seen, cure))
}

fn spread_thin(case: &Case) -> Option<Finding> {
    let each_has = case.run.record.gpuacct.node_gpus.filter(|&gpus| gpus > 0)?;
    let enough = case.gpus.div_ceil(each_has);
    let seen = format!(
        "The {} GPUs were spread over {} nodes, which have {each_has} each",
        case.gpus, case.nodes
    );
    // Traffic between nodes costs a job about a tenth.
    let finding = Finding::new(
        "spread_thin",
        case.gpus * case.secs / 10,
        seen,
        "Pack the job on fewer nodes",
    );
    (1..case.nodes).contains(&enough).then(|| finding.adjusting(Adjustment::FewerNodes(enough)))
}
