//! The report's first lines: how the job ended, the verdict, and what it rests on.

use gpuacct_config::Advice;
use gpuacct_record::units::percent;
use gpuacct_record::{GpuTime, Run, State, Status, xid_meaning};
use gpuacct_scan::output::cause_sentence;
use jiff::tz::TimeZone;

use super::table::MAX_COLUMNS;
use super::{intervention, notes};
use crate::Verdict;
use crate::ending::{bad_ending, shown_cause};
use crate::format::{self, count, or_unknown};
use crate::hang::Hang;
use crate::verdict::needs_gpu_memory;

pub fn lines(run: &Run, advice: &Advice, zone: &TimeZone) -> Vec<String> {
    let (verdict, time) = (Verdict::of(run, advice), GpuTime::of(run));
    let mut summary = notes::summary(run);
    if let Some(sentence) = summary.as_mut().filter(|_| run.job.is(State::Completed)) {
        *sentence = match sentence.strip_prefix("The job ") {
            Some(rest) => format!("The job completed. It {rest}"),
            None => format!("The job completed. {}", sentence.replacen("The job's", "Its", 1)),
        };
    }
    let blame = run.record.gpuacct.hardware_failure().map(|fault| {
        let meaning = fault.xid.map(|xid| format!(" Xid {xid} means that {}.", xid_meaning(xid)));
        format!("Your program is not to blame.{}", meaning.unwrap_or_default())
    });
    let is_spared = matches!(verdict, Verdict::Efficient | Verdict::Failed)
        && needs_gpu_memory(run, advice)
        && time.working.zip(time.own()).and_then(|(working, all)| percent(working, all))
            < Some(advice.efficient_pct);
    let spared = is_spared
        .then(|| "It needed its GPUs' memory, so this site doesn't call it wasteful.".to_owned());
    let hang = Hang::of(run, advice);
    let mut judgement = verdict.sentence(run, zone);
    if hang.as_ref().is_some_and(|hang| hang.lasted_to_the_end) {
        judgement = judgement.replacen("Efficient:", "Until then,", 1);
    }
    let rest = [Some(judgement), blame, summary, spared];
    ending(run, advice, zone).into_iter().chain(rest.into_iter().flatten()).collect()
}

/// Says how the job ended and why, unless it simply completed.
pub fn ending(run: &Run, advice: &Advice, zone: &TimeZone) -> Vec<String> {
    let reason = shown_cause(run).and_then(cause_sentence);
    let reason = reason
        .map(|sentence| run.record.gpuacct.vendor().fill(&sentence))
        .or_else(|| where_to_look(run));
    let lines = [
        intervention::ending(run).or(bad_ending(run).map(str::to_owned)),
        Hang::of(run, advice).map(|hang| hang.sentence(zone)),
        // After a fault, the program's errors only follow from it.
        reason.filter(|_| Verdict::of(run, advice) != Verdict::HardwareFault),
    ];
    lines.into_iter().flatten().collect()
}

fn where_to_look(run: &Run) -> Option<String> {
    let is_elsewhere =
        run.record.gpuacct.output.as_ref()?.reason_elsewhere && run.job.is(State::Failed);
    is_elsewhere.then(|| {
        "A step failed. If its srun has -o or -e, look for the error in those files.".to_owned()
    })
}

/// Sums up a job that has GPUs, for a terminal. `node` is given where the figures are one node's.
pub fn one_line(run: &Run, node: Option<&str>) -> Option<String> {
    let (details, time) = (&run.record.gpuacct, GpuTime::of(run));
    let gpus = count(details.gpus.filter(|&gpus| gpus > 0)?, "GPU");
    let place = node.map(|node| format!(" on {node}")).unwrap_or_default();
    let used = match (details.status, details.used_gpus) {
        (Status::Unknown | Status::NoGpu, _) => format!("the {gpus}{place} could not be measured"),
        (Status::Unused, _) => format!("no use of the {gpus}{place} was seen"),
        (Status::Used, used) => {
            let busy = or_unknown(time.busy_pct().map(|pct| format!("{pct} %")));
            let waiting =
                time.waiting.zip(time.measured).and_then(|(waiting, all)| percent(waiting, all));
            let waiting = waiting
                .filter(|&pct| pct > 0)
                .map(|pct| format!(" ({pct} % only waiting)"))
                .or(details.waiting_went_untold().then(|| " (waiting unknown)".to_owned()))
                .unwrap_or_default();
            let peak = or_unknown(run.record.summem.map(format::size));
            let used = or_unknown(used.map(|used| used.to_string()));
            format!("{used} of {gpus}{place} used, {busy} busy{waiting}, peak {peak}")
        }
    };
    let sentences = format!("gpuacct: {used}. For more, run `gpuacct show {}`.", run.id());
    Some(format::wrapped(&sentences, MAX_COLUMNS).join("\n"))
}
