//! What a policy would have done to a job that has ended.
//!
//! It goes by the stalls that the live policy goes by. The record has upper bounds for what would
//! spare a job, so the replay may list a job too many, but none too few.

use gpuacct_config::{Idle, Terms};
use gpuacct_protocol::idle::Pulse;
use gpuacct_record::units::{MIB, sum_known};
use gpuacct_record::{
    Details, Fault, GpuTime, OpenStall, Quiet, Run, Source, Spared, Stall, Status,
};

use crate::idle_time::IdleTime;

/// The ends of a job's own time are rounded, and a stall may lose this much by them.
const ROUNDING_SECS: i64 = 2;
/// The last reading and the epilog may come this long after a stall that lasted to the job's end.
const END_SLACK_SECS: i64 = 10;

/// Times are epoch seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replayed {
    pub warned: i64,
    pub cancelled: Option<i64>,
    /// The whole length of that stall.
    pub idle_secs: u64,
    /// What the GPUs were: `idle`, `hung`, or `partly idle` while others worked.
    pub activity: &'static str,
    pub spared: Option<Spared>,
    /// The GPU time that the job took after it would have been cancelled.
    pub saved_gpu_secs: u64,
    /// Its GPUs worked again after that stall.
    pub worked_again: bool,
}

/// Gives `Err` for a job whose figures allow no decision, and `Ok(None)` for one that is left alone.
pub fn replay(run: &Run, idle: &Idle, terms: &Terms) -> Result<Option<Replayed>, &'static str> {
    let (details, time) = (&run.record.gpuacct, GpuTime::of(run));
    let own =
        run.own_time().filter(|_| run.source == Source::Gpuacct).ok_or("not fully measured")?;
    let end = run.job.end.unwrap_or(own.end).max(own.end);
    let last_busy = own.end.saturating_sub_unsigned(own.idle_tail_secs.unwrap_or(u64::MAX));
    let replay = |stall: &Stall| {
        let pulse = pulse_at_end(stall, run, idle);
        let idle = IdleTime::of(&pulse, &pulse.stall?, terms, u64::MAX);
        let when = |secs: u64| {
            Some(stall.end().saturating_sub_unsigned((idle.counted_ms / 1000).checked_sub(secs)?))
        };
        let cancelled = terms.cancel_secs.filter(|_| idle.spared.is_none()).and_then(when);
        let left_secs = cancelled.map_or(0, |time| end.saturating_sub(time).max(0) as u64);
        let share = left_secs as f64 / run.ran_secs().unwrap_or(0).max(left_secs).max(1) as f64;
        Some(Replayed {
            warned: when(terms.warn_secs)?,
            cancelled,
            idle_secs: stall.secs,
            activity: if stall.waiting { "hung" } else { "idle" },
            spared: idle.spared,
            saved_gpu_secs: (time.allocated.unwrap_or(0) as f64 * share).round() as u64,
            worked_again: stall.end().saturating_add(END_SLACK_SECS) < last_busy,
        })
    };
    let stalls = stalls(run);
    let first = stalls
        .iter()
        .filter_map(replay)
        .min_by_key(|done| (done.cancelled.unwrap_or(i64::MAX), done.warned));
    match first.or_else(|| warning_of_unused(run, terms)) {
        None if details.shares_a_gpu() => Err("on a shared GPU"),
        None if !details.is_whole() => Err("not fully measured"),
        found => Ok(found),
    }
}

fn warning_of_unused(run: &Run, terms: &Terms) -> Option<Replayed> {
    let idlest = run.record.gpuacct.idlest_gpu.as_ref().filter(|_| terms.warn_unused_gpus)?;
    let idlest =
        run.in_own_time(idlest, ROUNDING_SECS).filter(|idle| idle.secs >= terms.warn_secs)?;
    Some(Replayed {
        warned: idlest.start.saturating_add_unsigned(terms.warn_secs),
        cancelled: None,
        idle_secs: idlest.secs,
        activity: "partly idle",
        spared: None,
        saved_gpu_secs: 0,
        worked_again: false,
    })
}

fn stalls(run: &Run) -> Vec<Stall> {
    let details = &run.record.gpuacct;
    let mut stalls: Vec<_> =
        run.all_stalls().filter_map(|stall| run.in_own_time(stall, ROUNDING_SECS)).collect();
    if details.site_secs.is_none() && details.is_whole() && !details.shares_a_gpu() {
        stalls.extend(idle_ends_of_earlier_release(run));
    }
    // The record doesn't say when the job was suspended. What the others can't hold lay in this one.
    let all_secs = stalls.iter().map(|stall| stall.secs).fold(0, u64::saturating_add);
    for stall in &mut stalls {
        let suspended = details
            .suspendedsecs
            .unwrap_or(0)
            .saturating_sub(all_secs - stall.secs)
            .min(stall.secs);
        (stall.start, stall.secs) =
            (stall.start.saturating_add_unsigned(suspended), stall.secs - suspended);
    }
    for stall in &mut stalls {
        let overhang_secs = stall.overhang_secs.unwrap_or(0);
        let lengths = [Some(&mut stall.secs), stall.quiet_secs.as_mut()];
        lengths.into_iter().flatten().for_each(|secs| *secs = secs.saturating_add(overhang_secs));
    }
    let parts = |stall: Stall| if stall.waiting { run.silent_parts(&stall) } else { vec![stall] };
    stalls.into_iter().flat_map(parts).chain(seen_live(details)).collect()
}

/// What the live policy saw holds even where the job's nodes lost their figures later.
fn seen_live(details: &Details) -> Option<Stall> {
    let done = details.idle.as_ref()?;
    let (secs, end) = (done.idle_secs?, done.cancelled.or(done.signalled).or(done.warned)?);
    Some(Stall {
        start: end.saturating_sub_unsigned(secs),
        secs,
        waiting: done.hung,
        blips: done.blips,
        no_kernel_secs: Some(if done.blips || done.spared == Some(Spared::Sampled) {
            0
        } else {
            secs
        }),
        quiet_secs: Some(secs).filter(|_| done.spared != Some(Spared::HostUnmeasured)),
        ..Stall::default()
    })
}

/// Such a record has no stall for the job's start, and may have none at all.
fn idle_ends_of_earlier_release(run: &Run) -> Vec<Stall> {
    let details = &run.record.gpuacct;
    let Some(own) = run.own_time() else { return Vec::new() };
    let idle = |start, secs| Stall { start, secs, before_work: true, ..Stall::default() };
    let mut samples = details.timeline.iter().flat_map(|series| &series.util_pct);
    match own.first_use_secs.zip(own.idle_tail_secs) {
        Some((first, tail)) if details.stalls.is_empty() => {
            vec![idle(own.start, first), idle(own.end.saturating_sub_unsigned(tail), tail)]
        }
        Some((first, _)) => vec![idle(own.start, first)],
        None if samples.all(|pct| *pct <= Some(0)) => {
            vec![idle(own.start, own.end.abs_diff(own.start))]
        }
        None => Vec::new(),
    }
}

fn pulse_at_end(stall: &Stall, run: &Run, idle: &Idle) -> Pulse {
    let details = &run.record.gpuacct;
    let to_ms = |secs: u64| secs.saturating_mul(1000);
    let ms = to_ms(stall.secs);
    let may_hide_kernels = details.status != Status::Unused
        && details.reasons.keys().any(|reason| reason.is_about_sampling());
    let surely_idle_ms =
        stall.no_kernel_secs.map_or(if stall.blips || may_hide_kernels { 0 } else { ms }, to_ms);
    let open = OpenStall {
        idle_ms: if stall.waiting { 0 } else { ms },
        waiting_pct: if stall.waiting { 100 } else { 0 },
        no_kernel_ms: Some(if stall.blips || !may_hide_kernels { surely_idle_ms } else { ms }),
        none_hidden_ms: Some(surely_idle_ms),
        ..OpenStall::of_length(ms)
    };
    let quiet = match stall.no_kernel_secs {
        Some(_) => stall.quiet_secs.map(|secs| Quiet { cpu_ms: to_ms(secs), io_ms: to_ms(secs) }),
        None => quiet_of_earlier_release(stall, run, idle),
    };
    let had_fault = |fault: &Fault| fault.may_stop_work() && fault.time <= stall.end();
    Pulse {
        stall: Some(open),
        quiet,
        has_fault: details.faults.iter().any(had_fault),
        ..Pulse::default()
    }
}

/// Such a record has only the host's means.
fn quiet_of_earlier_release(stall: &Stall, run: &Run, idle: &Idle) -> Option<Quiet> {
    let (details, job_secs, ms) =
        (&run.record.gpuacct, run.elapsed_secs()?, stall.secs.saturating_mul(1000));
    let hosts = details.per_node.iter().filter_map(|node| node.host.as_ref());
    let moved = hosts.map(|host| sum_known([host.read_bytes, host.written_bytes])).max().flatten();
    let moved_much = moved >= Some(job_secs.saturating_mul(idle.loading_mib_per_sec * MIB));
    Some(Quiet {
        cpu_ms: if core_pct(stall, details, job_secs)? >= idle.loading_cpu_pct { 0 } else { ms },
        io_ms: if stall.traffic || (stall.before_work && moved_much) { 0 } else { ms },
    })
}

/// Gives a node's mean use of CPUs in the middle of the stall, as a share of one core.
fn core_pct(stall: &Stall, details: &Details, job_secs: u64) -> Option<u64> {
    let node_secs = job_secs.saturating_mul(details.nodes).max(1);
    let middle = stall.start.saturating_add_unsigned(stall.secs / 2);
    let series = details.timeline.as_ref().filter(|series| series.step_secs <= stall.secs / 2);
    match series.and_then(|series| series.at("cpu_pct", middle)).zip(details.coresecs) {
        Some((pct, core_secs)) => Some(pct.saturating_mul(core_secs) / node_secs),
        None => Some(details.cpusecs?.saturating_mul(100) / node_secs),
    }
}
