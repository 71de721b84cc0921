//! The report's sentences: what the figures amount to, what they lack, and what befell the job.

use gpuacct_record::units::percent;
use gpuacct_record::{Blame, Details, Fault, FaultKind, Reason, Run, Source, Status};
use jiff::tz::TimeZone;

use super::MAX_COLUMNS;
use crate::format::{self, count};

/// With `limit` reasons and as many faults at most.
pub fn notes(run: &Run, zone: &TimeZone, limit: usize) -> Vec<String> {
    let details = &run.record.gpuacct;
    let reasons = details.reasons.iter().map(|(&why, &nodes)| reason(details, why, nodes));
    let fault = |fault| format!("{}: {}.", fault_label(fault), describe_fault(fault, zone));
    let unattributed = (details.unattributedsecs)
        .map(|secs| format!("Unattributed: {secs} busy seconds may be this job's or another's."));
    let origin = match run.source {
        Source::Gpuacct if run.is_in_state("RUNNING") => {
            Some("The job is running. These are its figures so far.")
        }
        Source::Jobstats => Some("These figures are from jobstats' record."),
        Source::Cscs => Some("These figures are from a record with CSCS's four alone."),
        _ => None,
    };
    let lines = (origin.map(str::to_owned).into_iter().chain(unattributed))
        .chain(nvlink(details))
        .chain(at_most(limit, reasons, 0, "reason"))
        .chain(at_most(
            limit,
            details.faults.iter().map(fault),
            details.faults_dropped.unwrap_or(0),
            "fault",
        ));
    lines.map(|line| format::ascii(&line, MAX_COLUMNS)).collect()
}

fn nvlink(details: &Details) -> Option<String> {
    let spans = [(details.cliques, "NVLink clique"), (details.blocks, "topology block")];
    let spans: Vec<_> = spans.iter().filter_map(|&(n, thing)| Some(count(n?, thing))).collect();
    (!spans.is_empty()).then(|| {
        format!("The job spanned {}. Traffic between them is slower.", spans.join(" and "))
    })
}

fn at_most(
    limit: usize,
    lines: impl ExactSizeIterator<Item = String>,
    dropped: u64,
    thing: &str,
) -> impl Iterator<Item = String> {
    let more = dropped.saturating_add(lines.len().saturating_sub(limit) as u64);
    let rest = (more > 0).then(|| format!("And {}.", count(more, &format!("more {thing}"))));
    lines.take(limit).chain(rest)
}

/// Absent without a record.
pub fn summary(run: &Run) -> Option<String> {
    let (record, details) = (&run.record, &run.record.gpuacct);
    let gpus = details.gpus.map_or("GPUs".to_owned(), |gpus| count(gpus, "GPU"));
    let sentence = match details.status {
        Status::NoGpu if details.nodes_have_gpus == Some(true) => {
            "The job had no GPU, though its nodes have some.".to_owned()
        }
        Status::NoGpu => "The job had no GPU.".to_owned(),
        Status::Unknown if !details.methods.is_empty() => {
            "No use was seen, but not all of the job's GPUs could be measured.".to_owned()
        }
        Status::Unknown => format!("The job's {gpus} could not be measured."),
        Status::Unused if details.complete => format!("The job had {gpus} and used none."),
        Status::Unused => format!("The job had {gpus}, and no use was seen."),
        Status::Used => {
            let used = match details.used_gpus.filter(|&used| Some(used) != details.gpus) {
                Some(used) => format!("The job used {used} of its {gpus}"),
                None => format!("The job used its {gpus}"),
            };
            let (secs, which) = match details.measuredsecs {
                Some(secs) => (Some(secs), "measured"),
                None => (details.allocsecs, "allocated"),
            };
            let share = record.gpusecs.zip(secs).and_then(|(busy, secs)| {
                let pct = percent(busy, secs)?.min(100);
                Some(format!(", busy for {pct} % of the {secs} GPU-seconds {which}"))
            });
            format!("{used}{}.", share.unwrap_or_default())
        }
    };
    run.has_record().then_some(sentence)
}

fn reason(details: &Details, reason: Reason, nodes: u64) -> String {
    let label = if reason.makes_incomplete() { "Incomplete" } else { "Note" };
    let gave_it = details.per_node.iter().filter(|node| node.reasons.contains(&reason));
    let names: Vec<&str> = match reason {
        Reason::NodeMissing => details.missing.iter().map(String::as_str).collect(),
        _ => gave_it.map(|node| node.name.as_str()).collect(),
    };
    let place = match names.len() as u64 == nodes && nodes <= 3 {
        true => names.join(", "),
        false => count(nodes, "node"),
    };
    format!("{label}: {} ({place}).", reason.explanation())
}

pub fn fault_label(fault: &Fault) -> &'static str {
    match (fault.blame, fault.kind) {
        (_, FaultKind::ImexDown | FaultKind::ImexFailed) => "NVLink between nodes",
        (_, FaultKind::EccCorrected | FaultKind::PcieReplays) => "Corrected by the hardware",
        (Blame::Hardware, _) => "Hardware fault",
        (Blame::Application, _) if fault.shared => "Fault of a program on a shared GPU",
        (Blame::Application, _) => "Application fault",
        (Blame::Unclear, _) => "Fault",
    }
}

/// What, where and when.
pub fn describe_fault(fault: &Fault, zone: &TimeZone) -> String {
    let what = match fault.kind {
        FaultKind::GpuLost => "GPU lost".to_owned(),
        FaultKind::Xid => {
            let times = (fault.count > 1).then(|| format!(", {} times,", fault.count));
            let code = format::or_unknown(fault.xid.map(|code| code.to_string()));
            format!("Xid {code}{}", times.unwrap_or_default())
        }
        FaultKind::EccUncorrected => count(fault.count, "uncorrected ECC error"),
        FaultKind::OomKill => count(fault.count, "out-of-memory kill"),
        FaultKind::RemappedRows => count(fault.count, "remapped memory row"),
        FaultKind::NvlinkErrors => count(fault.count, "NVLink error"),
        FaultKind::EccCorrected => count(fault.count, "ECC error"),
        FaultKind::PcieReplays => count(fault.count, "PCIe replay"),
        FaultKind::ImexDown => "the IMEX domain was not up".to_owned(),
        FaultKind::ImexFailed => "the IMEX service could not be started or stopped".to_owned(),
        FaultKind::Other => count(fault.count, "error"),
    };
    let gpu = fault.gpu.map(|gpu| format!(" GPU {gpu}")).unwrap_or_default();
    let time = format::or_unknown(format::time(fault.time, zone));
    format!("{what} on {}{gpu} at {time}", fault.node)
}
