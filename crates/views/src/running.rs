//! Joins a job's figures from the relay with its row from squeue.

use gpuacct_config::Config;
use gpuacct_protocol::live::SoFar;
use gpuacct_protocol::running::{self, Figures, Held, Slot};
use gpuacct_record::{Grant, Intervention, Job, Run, State};
use gpuacct_scan::comment::{IdleOptions, Snooze};

use gpuacct_slurm::{hostlist, queue};

use crate::Judged;
use crate::now::{NodeNow, Running};

/// The clock is read a while after squeue has read it, so less than this may be no suspension.
const LEAST_SUSPENSION_SECS: u64 = 15;

/// Unpacks each node's figures from one line of the relay's answer.
pub fn parts_in(line: &str) -> Vec<Figures> {
    let held: Vec<Held> = serde_json::from_str(line).unwrap_or_default();
    held.into_iter().filter_map(running::unpack).collect()
}

/// Picks a part of the job's latest attempt, and the first node's if that has reported.
pub fn newest(parts: &[Figures]) -> Option<&Figures> {
    parts.iter().max_by_key(|Figures { so_far, vitals }| {
        (vitals.marks.told.restarts, vitals.marks.told.start, so_far.node_list.len())
    })
}

/// Stands in for squeue's row.
pub fn as_reported(Figures { so_far, vitals }: &Figures) -> Job {
    let Slot { start, restarts } = vitals.marks.told;
    Job {
        start: start.or(so_far.job.start).or(vitals.marks.prolog),
        state: Some(State::Running),
        restarts,
        uid: Some(vitals.uid),
        node_list: Some(so_far.node_list.clone()),
        ..so_far.job.clone()
    }
}

pub fn join(queued: &Job, mut parts: Vec<Figures>, config: &Config) -> Running {
    let now_secs = jiff::Timestamp::now().as_second();
    // A node keeps an earlier attempt's figures until it next reports.
    parts.retain(|part| part.vitals.marks.fit(Slot::of(queued)));
    parts.sort_by_key(|part| part.so_far.node_list.is_empty());
    let listed = parts.first().map(|first| &first.so_far.node_list).filter(|list| !list.is_empty());
    let names = listed.map_or_else(|| hostlist::of(queued), |list| hostlist::expand(list)).ok();
    let mut run = Run { job: queued.clone(), ..Run::default() };
    let labels = parts.first().map(|first| first.vitals.labels.clone()).unwrap_or_default();
    let split = |Figures { so_far, vitals }| {
        let SoFar { ref node, .. } = so_far;
        let running::Vitals { age_ms, stall, gpus, .. } = vitals;
        (NodeNow { name: node.clone(), age_ms, stall, gpus }, so_far)
    };
    let (nodes, so_far) = parts.into_iter().map(split).unzip();
    if let Some(merged) = names.and_then(|names| SoFar::merge(so_far, &names, None)) {
        (run.source, run.record) = (merged.source, merged.record);
        run.record.gpuacct.labels = labels;
        run.job.elapsed_secs = queued.elapsed_secs.or(merged.job.elapsed_secs);
        leave_out_suspension(&mut run, queued, now_secs);
    }
    // A snooze that the job's first node has seen already did not keep it from being warned.
    let threat =
        run.record.gpuacct.idle.as_ref().filter(|idle| idle.due.is_some() && !idle.dry_run);
    let mut snoozed_until = None;
    let is_snoozed = match IdleOptions::of(&queued.comment).snooze {
        Some(Snooze::Until(end)) => {
            let cap = queued.countdown().and_then(|countdown| countdown.snoozes_end);
            *snoozed_until.insert(end.min(cap.unwrap_or(end))) > now_secs
                && threat.is_none_or(|idle| !idle.is_final)
        }
        Some(Snooze::For(secs)) => secs > 0 && threat.is_none(),
        None => false,
    };
    if is_snoozed {
        run.record.gpuacct.idle.iter_mut().for_each(Intervention::put_off);
    }
    Running {
        job: Judged::new(run, config),
        nodes,
        is_snoozed,
        snoozed_until: snoozed_until.filter(|_| is_snoozed),
    }
}

fn leave_out_suspension(run: &mut Run, queued: &Job, now_secs: i64) {
    let details = &run.record.gpuacct;
    let watched_secs = details.start.zip(details.end).map_or(0, |(start, end)| end.abs_diff(start));
    let suspended_secs = queue::suspended_secs(queued, now_secs).unwrap_or(0).min(watched_secs);
    if suspended_secs > LEAST_SUSPENSION_SECS || !queued.is(State::Running) {
        run.record.settle(&Grant {
            secs: watched_secs - suspended_secs,
            suspended_secs,
            ..Grant::default()
        });
    }
}
