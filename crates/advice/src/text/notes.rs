//! The report's sentences: what the figures amount to, what they lack, and what befell the job.

use gpuacct_record::units::percent;
use gpuacct_record::{Details, GpuTime, Reason, Run, Source, State, Status};
use jiff::tz::TimeZone;

use super::table::MAX_COLUMNS;
use crate::faults::{describe_fault, fault_label};
use crate::format::{self, count};

/// Time that is not the job's own is told of from so many seconds on each GPU, plus 1 in so many.
const NOTABLE_SECS: u64 = 3;
const NOTABLE_SHARE: u64 = 20;

/// Gives the notes, with at most `limit` reasons and as many faults.
pub fn notes(run: &Run, zone: &TimeZone, limit: usize) -> Vec<String> {
    let details = &run.record.gpuacct;
    let reasons = details.reasons.iter().map(|(&why, &nodes)| reason(run, why, nodes));
    let fault = |fault| format!("{}: {}.", fault_label(fault), describe_fault(fault, zone));
    let unattributed = (details.unattributedsecs).map(|secs| {
        let time = format::gpu_time(secs);
        format!("Unattributed: {time} of work may be this job's or another's.")
    });
    let origin = match run.source {
        Source::Gpuacct if run.job.is(State::Running) => {
            Some("The job is running. These are its figures so far.")
        }
        Source::Jobstats => Some("These figures are from jobstats' record."),
        Source::Cscs => Some("These figures are from a record with CSCS's four alone."),
        _ => None,
    };
    let later = (run.has_record() && details.is_of_later_format()).then(|| {
        format!("A later gpuacct wrote this record, in format {}. Upgrade, since this one may misread it.", details.v)
    });
    let lines = (later.into_iter().chain(origin.map(str::to_owned)).chain(unattributed))
        .chain(super::intervention::notes(run, zone))
        .chain(not_its_own(run))
        .chain(changes(details))
        .chain(other_programs(details))
        .chain(unread_file(details))
        .chain(nvlink(details))
        .chain(at_most(limit, reasons, 0, "reason"))
        .chain(at_most(
            limit,
            details.faults.iter().map(fault),
            details.faults_dropped.unwrap_or(0),
            "fault",
        ));
    lines.map(|line| format::ascii(&line, 2 * MAX_COLUMNS)).collect()
}

/// Tells of time that is left out of the verdict, where there is enough of it to be noticed.
fn not_its_own(run: &Run) -> impl Iterator<Item = String> {
    let (details, time) = (&run.record.gpuacct, GpuTime::of(run));
    let least = time.allocated.unwrap_or(0) / NOTABLE_SHARE
        + NOTABLE_SECS * details.gpus.unwrap_or(0).min(1 << 32);
    let notable = |secs: Option<u64>| secs.filter(|&secs| secs > least).map(format::gpu_time);
    let lines = [
        notable(time.site).map(|time| format!("The site took {time} before the job could run or after its script ended. That is no waste.")),
        notable(time.fault).map(|time| format!("The fault took {time}. That is no waste.")),
        notable(details.overrun.map(|overrun| overrun.busy)).map(|time| format!("The GPUs were busy for {time} after Slurm ended the job. Only the tables count that.")),
    ];
    lines.into_iter().flatten()
}

/// Says how Slurm changed the job while it ran.
fn changes(details: &Details) -> impl Iterator<Item = String> {
    let suspended = details.suspendedsecs.map(|secs| {
        format!(
            "Slurm suspended the job for {}. That time counts as neither allocated nor wasted.",
            format::duration(secs)
        )
    });
    let resized = "The job gave back some of its nodes. Each GPU counts only while the job had it.";
    suspended.into_iter().chain(details.resized.then(|| resized.to_owned()))
}

fn other_programs(details: &Details) -> Option<String> {
    let shared = details.each_gpu().filter(|(_, gpu)| details.command && gpu.shared);
    let shared: Vec<_> = shared.map(|(_, gpu)| gpu.index.to_string()).collect();
    (!shared.is_empty()).then(|| {
        format!("Other programs worked on GPU {} too, and are not counted. That includes any that the command had a service such as Docker start.", shared.join(", "))
    })
}

fn unread_file(details: &Details) -> Option<String> {
    let sentence = "The file that gpuacct:progress= names was missing, or had no line such as `iteration=1 secs=0.5`.";
    details.output.as_ref()?.own_file_unread.then(|| sentence.to_owned())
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

/// Sums the job up in a sentence. A job without a record has none.
pub fn summary(run: &Run) -> Option<String> {
    let details = &run.record.gpuacct;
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
                Some(used) if !details.is_whole() => {
                    format!("The job used at least {used} of its {gpus}")
                }
                Some(used) => format!("The job used {used} of its {gpus}"),
                None => format!("The job used its {gpus}"),
            };
            let time = GpuTime::of(run);
            let which = if time.measured < time.allocated && !details.complete {
                format!(
                    "the time that was measured, {}",
                    format::share_of_gpu_time(time.measured, time.allocated)
                )
            } else {
                "the time".to_owned()
            };
            let of_own = |secs: Option<u64>| percent(secs?, time.own()?);
            let busy =
                time.working.map(|working| working + time.waiting.unwrap_or(0)).or(time.busy);
            let share = of_own(busy).map(|pct| format!(", busy for {pct} % of {which}"));
            let waiting = of_own(time.waiting)
                .filter(|&pct| pct > 0)
                .map(|pct| format!(". Waiting took {pct} % of it"));
            format!("{used}{}{}.", share.unwrap_or_default(), waiting.unwrap_or_default())
        }
    };
    run.has_record().then_some(sentence)
}

fn reason(run: &Run, reason: Reason, nodes: u64) -> String {
    let details = &run.record.gpuacct;
    let is_gap = reason.makes_incomplete() && !reason.is_about_sampling();
    let label = if is_gap { "Incomplete" } else { "Note" };
    let gave_it = details.per_node.iter().filter(|node| node.reasons.contains(&reason));
    let names: Vec<&str> = match reason {
        Reason::NodeMissing => details.missing.iter().map(String::as_str).collect(),
        _ => gave_it.map(|node| node.name.as_str()).collect(),
    };
    let place = if names.len() as u64 == nodes && nodes <= 3 {
        names.join(", ")
    } else {
        count(nodes, "node")
    };
    format!("{label}: {} ({place}).", run.explain(reason))
}

/// Gives a line for each word of a job's comment that was meant as an option and is none.
pub fn option_remarks(comment: &[u8]) -> Vec<String> {
    let line = |(word, outcome): (String, String)| {
        format!("The option `{}` {outcome}", format::ascii(&word, 30))
    };
    gpuacct_scan::comment::mistakes(comment).into_iter().map(line).collect()
}
