//! What a policy would have done to a job that has ended.
//!
//! A record keeps only its longest stalls, and host figures that are coarse. So this is an estimate.

use gpuacct_config::{Idle, Terms};
use gpuacct_record::units::{MIB, sum_known};
use gpuacct_record::{Details, Fault, Lull, Pulse, Quiet, Run, Source, Spared, Status};

use super::spell::Spell;
use crate::GpuTime;
use crate::gpu_time::{is_whole_if_samples_count, shares_a_gpu};

/// The last reading and the epilog may come this long after a lull that lasted to the job's end.
const END_SLACK_SECS: i64 = 10;

/// Times are epoch seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replayed {
    pub warned: i64,
    pub cancelled: Option<i64>,
    /// The whole length of that lull.
    pub idle_secs: u64,
    pub is_hang: bool,
    pub spared: Option<Spared>,
    /// The GPU time that the job took after it would have been cancelled.
    pub saved_gpu_secs: u64,
    /// Its GPUs worked again after that lull.
    pub worked_again: bool,
}

struct Stop {
    start: i64,
    secs: u64,
    is_hang: bool,
    has_blips: bool,
    /// This is unknown where the record has it only for the whole job.
    moved_data: Option<bool>,
}

/// Gives `Err` for a job whose figures allow no decision, and `Ok(None)` for one that is left alone.
pub fn replay(run: &Run, idle: &Idle, terms: &Terms) -> Result<Option<Replayed>, &'static str> {
    let details = &run.record.gpuacct;
    let is_measured = run.source == Source::Gpuacct && is_whole_if_samples_count(details);
    let (Some(start), Some(end), true) = (details.start, details.end, is_measured) else {
        return Err("not fully measured");
    };
    if shares_a_gpu(run) {
        return Err("on a shared GPU");
    } else if details.suspendedsecs.is_some() || run.id().contains('+') {
        return Err("suspended or heterogeneous");
    }
    let allocated = GpuTime::of(run).allocated.unwrap_or(0);
    let replay = |stop: &Stop| {
        let (pulse, lull) = pulse_at_end(stop, details, idle, end.abs_diff(start));
        let spell = Spell::of(&pulse, &lull, terms, u64::MAX);
        let counted_secs = spell.counted_ms / 1000;
        let stop_ends = stop.start.saturating_add_unsigned(stop.secs);
        let when =
            |secs: u64| Some(stop_ends.saturating_sub_unsigned(counted_secs.checked_sub(secs)?));
        let cancelled = terms.cancel_secs.filter(|_| spell.spared.is_none()).and_then(when);
        let left_secs = cancelled.map_or(0, |time| end.saturating_sub(time).max(0) as u64);
        Some(Replayed {
            warned: when(terms.warn_secs)?,
            cancelled,
            idle_secs: stop.secs,
            is_hang: stop.is_hang,
            spared: spell.spared,
            saved_gpu_secs: (allocated as f64 * left_secs as f64
                / end.abs_diff(start).max(1) as f64)
                .round() as u64,
            worked_again: stop_ends.saturating_add(END_SLACK_SECS) < last_work(details, end),
        })
    };
    let all = stops(details, start, end).iter().filter_map(replay).collect::<Vec<_>>();
    Ok(all
        .into_iter()
        .min_by_key(|replayed| (replayed.cancelled.unwrap_or(i64::MAX), replayed.warned)))
}

fn last_work(details: &Details, end: i64) -> i64 {
    let tail_secs = details.shape.as_ref().map_or(0, |shape| shape.idle_tail_secs);
    end.saturating_sub_unsigned(tail_secs)
}

fn stops(details: &Details, start: i64, end: i64) -> Vec<Stop> {
    let idle =
        |start, secs| Stop { start, secs, is_hang: false, has_blips: false, moved_data: None };
    if details.status == Status::Unused
        || (details.shape.is_none() && details.status == Status::Used)
    {
        let never_worked = details
            .timeline
            .as_ref()
            .is_none_or(|series| series.util_pct.iter().all(|pct| *pct <= Some(0)));
        return Vec::from_iter(never_worked.then(|| idle(start, end.abs_diff(start))));
    }
    let stalls = details.stalls.iter().chain(&details.blips).map(|stall| Stop {
        start: stall.start,
        secs: stall.secs,
        is_hang: stall.waiting,
        has_blips: stall.blips,
        moved_data: Some(stall.traffic),
    });
    let mut stops: Vec<_> = stalls.collect();
    if let Some(shape) = &details.shape {
        stops.push(idle(start, shape.first_use_secs));
        // Earlier releases kept no stalls.
        stops.extend(
            details.stalls.is_empty().then(|| idle(last_work(details, end), shape.idle_tail_secs)),
        );
    }
    stops
}

fn pulse_at_end(stop: &Stop, details: &Details, idle: &Idle, job_secs: u64) -> (Pulse, Lull) {
    let ms = stop.secs.saturating_mul(1000);
    // The record doesn't say when a process had the GPU open.
    let may_hide_kernels = details.status != Status::Unused
        && details.reasons.keys().any(|reason| reason.is_about_sampling());
    let lull = Lull {
        idle_ms: if stop.is_hang { 0 } else { ms },
        waiting_pct: if stop.is_hang { 100 } else { 0 },
        no_kernel_ms: Some(if stop.has_blips || stop.is_hang { 0 } else { ms }),
        none_hidden_ms: Some(if may_hide_kernels { 0 } else { ms }),
        ..Lull::of_length(ms)
    };
    let hosts = || details.per_node.iter().filter_map(|node| node.host.as_ref());
    let moved =
        hosts().map(|host| sum_known([host.read_bytes, host.written_bytes])).max().flatten();
    let moved_data = stop
        .moved_data
        .unwrap_or(moved >= Some(job_secs.saturating_mul(idle.loading_mib_per_sec * MIB)));
    let quiet = core_pct(stop, details, job_secs).map(|pct| Quiet {
        cpu_ms: if pct >= idle.loading_cpu_pct { 0 } else { ms },
        io_ms: if moved_data { 0 } else { ms },
    });
    let has_fault = details.faults.iter().any(Fault::may_stop_work);
    (Pulse { quiet, has_fault, ..Pulse::default() }, lull)
}

/// Gives a node's mean use of CPUs in the middle of the stop, as a share of one core.
fn core_pct(stop: &Stop, details: &Details, job_secs: u64) -> Option<u64> {
    let node_secs = job_secs.saturating_mul(details.nodes).max(1);
    let middle = stop.start.saturating_add_unsigned(stop.secs / 2);
    let series = details.timeline.as_ref().filter(|series| series.step_secs <= stop.secs / 2);
    match series.and_then(|series| series.at("cpu_pct", middle)).zip(details.coresecs) {
        Some((pct, core_secs)) => Some(pct.saturating_mul(core_secs) / node_secs),
        None => Some(details.cpusecs?.saturating_mul(100) / node_secs),
    }
}
