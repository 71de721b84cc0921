//! What `assets/job.js` draws.

use gpuacct_advice::host_detail::{FILE_SYSTEM_HEADINGS, file_system_rows, software_rows};
use gpuacct_advice::{
    Counsel, Hang, Plan, Report, bars, describe_fault, fault_label, worded_totals,
};
use gpuacct_config::Config;
use gpuacct_record::units::percent;
use gpuacct_record::{Fault, Gpu, Node, Part, Stall, Step, TimeSlice};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::outcome::{Outcome, state_in_words};
use crate::{Judged, glossary};

pub fn view(judged: &Judged, config: &Config, zone: &TimeZone) -> Value {
    let (run, job, details) = (&judged.run, &judged.run.job, &judged.run.record.gpuacct);
    let report = Report { run, config, zone };
    let job_ms = run.watched_ms();
    let gpu = |gpu: &Gpu| {
        json!({
            "index": gpu.index,
            "model": gpu.model,
            "busy": gpu.busy_pct(job_ms),
            "waiting": gpu.waiting_ms().zip(gpu.measured_ms.or(job_ms)).and_then(|(ms, all)| percent(ms, all)),
            "peak": gpu.peak_bytes,
            "total": gpu.total_bytes,
            "joules": gpu.joules,
            "throttled": gpu.throttled_pct(job_ms),
            "pipes": gpu.pipes,
            "timeline": gpu.timeline,
        })
    };
    let node = |node: &Node| {
        let host = node.host.clone().unwrap_or_default();
        let core_ms = host.cores.zip(job_ms).map(|(cores, ms)| cores.saturating_mul(ms));
        json!({
            "name": node.name,
            "gpuCount": node.gpus,
            "usage": node.usage_pct(),
            "peak": node.peak_bytes,
            "cpu": host.cpu_ms.zip(core_ms).and_then(|(ms, all)| percent(ms, all)),
            "memory": host.peak_bytes,
            "programs": node.programs,
            "gpus": node.per_gpu.iter().map(gpu).collect::<Vec<_>>(),
        })
    };
    let fault = |fault: &Fault| {
        let text = format!("{}: {}", fault_label(fault), describe_fault(fault, zone));
        json!({"time": fault.time, "node": fault.node, "gpu": fault.gpu, "text": text})
    };
    let mut steps: Vec<_> = details.steps.iter().collect();
    steps.sort_by_key(|(id, _)| id.parse::<u32>().ok());
    let step = |(id, step): (&String, &Step)| json!({"id": id, "start": step.start, "secs": step.ms / 1000, "working": step.working_pct(), "peak": step.peak_bytes});
    let counsel = Counsel::of(run, &config.advice);
    let hang = Hang::of(run, &config.advice);
    let stall = |stall: Stall| {
        let is_hang = stall.waiting && hang.as_ref().is_some_and(|hang| hang.holds(stall.end()));
        json!({"from": stall.start, "to": stall.end(), "waiting": stall.waiting, "isHang": is_hang})
    };

    let start = details.start.or(job.start);
    json!({
        "id": run.id(),
        "name": job.name,
        "cluster": job.cluster,
        "user": job.user,
        "account": job.account,
        "partition": job.partition,
        "state": job.state.as_ref().map(state_in_words),
        "start": start,
        "end": details.end.or(job.end),
        "zone": zone_at(start, zone),
        "elapsed": run.ran_secs(),
        "limit": job.time_limit,
        "labels": judged.labels().collect::<Vec<_>>(),
        "verdict": judged.verdict.name(),
        "verdictLines": report.verdict_lines(),
        "tone": Outcome::of(judged, &config.advice).tone,
        // A report has its advice at its end.
        "nextStep": counsel.next_step.as_ref().map(|step| step.replace(" at the end", " below")),
        "findings": counsel.findings,
        "plan": counsel.plan.as_ref().map(Plan::lines),
        "notes": report.notes(),
        "course": report.course(),
        "steps": steps.into_iter().map(step).collect::<Vec<_>>(),
        "stalls": run.stalls().map(stall).collect::<Vec<_>>(),
        "slices": run.time_slices().iter().map(|slice| slice_view(slice, 0)).collect::<Vec<_>>(),
        "parts": Part::ALL.map(|part| (part.name(), judged.time.part(part))),
        "bars": bars(run),
        "totals": worded_totals(run),
        "fileSystemHeadings": FILE_SYSTEM_HEADINGS,
        "fileSystems": file_system_rows(run),
        "software": software_rows(run),
        "cost": judged.cost.cells(&config.rates),
        "kwh": judged.cost.kwh,
        "gpuCount": details.gpus,
        "nodeCount": details.nodes,
        "truncated": details.truncated,
        "spread": details.spread,
        "timeline": details.timeline,
        "faults": details.faults.iter().map(fault).collect::<Vec<_>>(),
        "nodes": details.per_node.iter().map(node).collect::<Vec<_>>(),
    })
}

/// Its times count from `origin`.
pub fn slice_view(slice: &TimeSlice, origin: i64) -> Value {
    json!([
        slice.from.saturating_sub(origin),
        slice.to.saturating_sub(origin),
        slice.shares.map(|share| (share * 100.0).round() as u8)
    ])
}

/// Gives the script the words for each part of the account.
pub fn parts_script() -> String {
    let part = |part: Part| json!({"key": part.name(), "meaning": glossary::meaning(glossary::word_for(part))});
    format!("const PARTS = {};\n", json!(Part::ALL.map(part)))
}

/// Pages show the cluster's time, as the report does, wherever they are opened.
pub fn zone_at(epoch_secs: Option<i64>, zone: &TimeZone) -> Value {
    let time = epoch_secs.and_then(|secs| Timestamp::from_second(secs).ok()).unwrap_or_default();
    let info = zone.to_offset_info(time);
    json!({"offset": info.offset().seconds(), "name": info.abbreviation()})
}
