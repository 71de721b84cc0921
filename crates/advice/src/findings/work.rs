//! Findings about what kept busy GPUs from working.

use gpuacct_record::SlowestGpu;
use gpuacct_record::units::percent;

use super::rule::{Finding, Rule};
use crate::case::Case;
use crate::format::{self, count};
use crate::hang::{self, Hang};
use crate::plan::Adjustment;

pub const RULES: &[Rule] =
    &[hung, slow_gpu, waiting, regular_pauses, slow_input, no_tensor_cores, idle_step];

/// A slow GPU works at least this share of the time that its peers do. Otherwise it has less to do.
const SLOW_GPU_WORK_PCT: u64 = 95;
const FP32_HEAVY_PCT: u64 = 20;
const MOSTLY_PAUSED_PCT: u64 = 75;
const IDLE_STEP_PCT: u64 = 10;

impl Case<'_> {
    /// Gives one of the job's totals, with how many nodes or GPUs are in it.
    fn total(&self, name: &str) -> Option<(u64, u64)> {
        let totals = self.run.record.gpuacct.known_totals();
        totals.iter().find(|total| total.figure.name == name).map(|total| (total.value, total.from))
    }
}

fn hung(case: &Case) -> Option<Finding> {
    let Hang { stall, lost_gpu_secs, shaped_the_job, .. } = Hang::of(case.run, case.advice)?;
    let length = format::duration(stall.secs);
    let (seen, cure) = match stall.node.as_ref().zip(stall.gpu) {
        Some((node, gpu)) if case.gpus > 1 => (
            format!("The job hung for {length}, and {node} GPU {gpu} stopped first"),
            hang::READ_THE_LOG,
        ),
        _ if stall.before_work => {
            (format!("The job hung for {length} before any GPU worked"), hang::CHECK_THE_START)
        }
        _ => (format!("The job hung for {length}"), hang::FIND_OUT),
    };
    // Such a hang is why the job went wrong, so it comes first.
    let cost = if shaped_the_job { 2 * case.gpus * case.secs } else { lost_gpu_secs };
    Some(
        Finding { cost, ..Finding::of_waste("hung", lost_gpu_secs, seen, cure) }
            .serious(shaped_the_job),
    )
}

/// A slow GPU is the busiest of its job, since the others wait for it.
fn slow_gpu(case: &Case) -> Option<Finding> {
    let slowest = case.run.record.gpuacct.slowest_gpu.as_ref()?;
    let (mean_clock, gpus) = case.total("clock_pct")?;
    let peers = gpus.checked_sub(1).filter(|&peers| peers > 0)?;
    let peers_clock = mean_clock.saturating_mul(gpus).saturating_sub(slowest.clock_pct) / peers;
    let slower_pct = 100_u64.checked_sub(percent(slowest.clock_pct, peers_clock)?)?;
    let peers_work = case.total("working_ms")?.0.saturating_sub(slowest.working_ms) / peers;
    let keeps_busy = percent(slowest.working_ms, peers_work.max(1))? >= SLOW_GPU_WORK_PCT;
    let keeps_sms_busy = slowest
        .sm_pct
        .zip(case.total("sm_pct"))
        .is_none_or(|(own, (mean, _))| own.saturating_add(5) >= mean);
    // With peers that have little to do, a lower clock is only the power cap at work.
    let is_ailing = slowest.ailing_ms >= Some(case.secs * 100);
    let peers_are_busy =
        case.time.busy.zip(case.time.own()).and_then(|(busy, all)| percent(busy, all))
            >= Some(case.advice.efficient_pct.max(75));
    let seen = format!(
        "{} GPU {} held the others back, at a clock {slower_pct} % below theirs",
        slowest.node, slowest.gpu
    );
    let finding = Finding::new(
        "slow_gpu",
        slower_pct * case.gpus * case.secs / 100,
        seen,
        "Tell the site about the slow GPU",
    );
    let is_slow = slower_pct >= case.advice.slow_gpu_pct
        && keeps_busy
        && keeps_sms_busy
        && has_one_model(case)
        && (is_ailing || (peers_are_busy && !is_alone_at_its_cap(case, slowest)));
    is_slow.then(|| finding.adjusting(Adjustment::Avoid(slowest.node.clone())))
}

fn has_one_model(case: &Case) -> bool {
    let mut models = case.run.record.gpuacct.each_gpu().map(|(_, gpu)| &gpu.model);
    let first = models.next();
    models.all(|model| Some(model) == first)
}

/// Such a GPU has heavier work than its peers, and any other would be as slow in its place.
fn is_alone_at_its_cap(case: &Case, slowest: &SlowestGpu) -> bool {
    let capped_ms = slowest.capped_ms.unwrap_or(0);
    let peers = case.run.record.gpuacct.each_gpu();
    let peers = peers.filter(|(node, gpu)| (&node.name, gpu.index) != (&slowest.node, slowest.gpu));
    let peers_ms = peers.filter_map(|(_, gpu)| gpu.throttle_ms.as_ref()?.power).max();
    capped_ms >= case.secs * 100 && peers_ms < Some(capped_ms / 2)
}

fn waiting(case: &Case) -> Option<Finding> {
    let waiting = case.time.waiting.filter(|_| case.time.wasted.is_some())?;
    let pct =
        percent(waiting, case.time.own()?).filter(|&pct| pct >= case.advice.paused_pct.max(1))?;
    let seen = format!("The GPUs were busy only waiting for {pct} % of the time");
    let cure = if case.gpus > 1 {
        "Give each rank as much work"
    } else {
        "Find out what the kernels wait for"
    };
    Some(Finding::of_waste("waiting", waiting, seen, cure))
}

fn regular_pauses(case: &Case) -> Option<Finding> {
    let beat = case.shape().and(case.run.record.gpuacct.beat)?;
    let paused = case.within_waste(beat.paused_secs, case.gpus);
    let pct = percent(paused, case.secs).filter(|&pct| pct >= case.advice.paused_pct.max(1))?;
    // Requests and people come in beats too, and no job spends most of its time on checkpoints.
    if case.purpose().is_some() || pct >= MOSTLY_PAUSED_PCT {
        return None;
    }
    let seen = format!(
        "The GPUs paused every {}, for {pct} % of the job",
        format::duration(beat.every_secs)
    );
    let cure = "Save and load in the background";
    Some(Finding::of_waste("regular_pauses", case.gpu_secs(paused, case.used_gpus()), seen, cure))
}

fn slow_input(case: &Case) -> Option<Finding> {
    let progress = case.run.record.gpuacct.output.as_ref()?.progress.as_ref()?;
    let loading_us = (progress.means.get("data_ms")? * 1e3) as u64;
    let pct = percent(loading_us, progress.iteration_us?.median)?.min(100);
    let seen = format!("By the job's log, {pct} % of an iteration went on input");
    let finding = Finding::new(
        "slow_input",
        pct * case.used_gpus() * case.secs / 100,
        seen,
        "Load the data ahead, with more workers",
    );
    // Loading that runs beside the GPUs' work costs nothing.
    let not_working_pct = 100_u64.saturating_sub(case.own_working_pct()?);
    (pct.min(not_working_pct) >= case.advice.paused_pct.max(1)).then_some(finding)
}

/// Simulations use FP32 for good reasons, so this is only for programs in Python.
fn no_tensor_cores(case: &Case) -> Option<Finding> {
    let mut programs = case.run.record.gpuacct.per_node.iter().flat_map(|node| &node.programs);
    programs.find(|name| name.starts_with("python"))?;
    let (fp32, tensor) = (case.total("fp32_pct")?.0, case.total("tensor_pct")?.0);
    let seen = format!("The FP32 pipe was {fp32} % busy, and the tensor cores unused");
    let finding =
        Finding::new("no_tensor_cores", case.time.busy? / 4, seen, "Try TF32 or mixed precision");
    (fp32 >= FP32_HEAVY_PCT && tensor == 0).then_some(finding)
}

/// A step that runs beside others may leave the GPUs to those.
fn idle_step(case: &Case) -> Option<Finding> {
    let details = &case.run.record.gpuacct;
    let numbered = || details.steps.iter().filter(|(id, _)| id.parse::<u32>().is_ok());
    let all_ms = numbered().map(|(_, step)| step.ms).fold(0, u64::saturating_add);
    let is_pipeline = numbered().count() > 1 && all_ms <= case.secs * 1100 && case.used_gpus() > 0;
    let another_works = numbered()
        .any(|(_, step)| step.working_pct() >= Some(case.advice.low_gpu_pct.max(IDLE_STEP_PCT)));
    let idle =
        numbered().filter(|(_, step)| step.working_pct().is_some_and(|pct| pct < IDLE_STEP_PCT));
    let (id, step) = idle
        .max_by_key(|(_, step)| step.gpu_ms)
        .filter(|_| is_pipeline && another_works && details.suspendedsecs.is_none())?;
    let batch_ms = details.steps.get("batch").and_then(|batch| batch.busy_ms).unwrap_or(0);
    let gpus = (step.gpu_ms / step.ms.max(1)).clamp(1, case.gpus);
    let secs = case.within_waste(step.ms / 1000, gpus);
    let cure = if step.peak_bytes.is_none() && step.busy_ms == Some(0) {
        "Move the idle step to a job without GPUs"
    } else {
        "Find out what that step waits for"
    };
    let seen = format!(
        "Step {id} left the {} idle for {}",
        count(case.gpus, "GPU").trim_start_matches("1 "),
        format::duration(secs)
    );
    let finding = Finding::of_waste("idle_step", case.gpu_secs(secs, gpus), seen, cure);
    // In a pipeline of ten like steps, each has under a tenth of the job.
    (step.ms >= case.secs * 50 && batch_ms < step.gpu_ms / 2).then_some(finding)
}
