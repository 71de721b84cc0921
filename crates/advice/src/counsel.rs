//! All the advice for one job: its findings, one plan that mends them, and the thing to do first.

use std::collections::BTreeSet;

use gpuacct_config::Advice;
use gpuacct_record::{Run, State};
use gpuacct_scan::output::cause_advice;

use crate::case::Case;
use crate::ending::{ended_early, ran_out_of_memory, shown_cause};
use crate::findings::{self, Finding};
use crate::hang::{self, Hang};
use crate::plan::{Adjustment, Obstacle, Plan, Planner};
use crate::verdict::Verdict;

pub const MAX_FINDINGS: usize = 3;
/// An efficient job gets a next step only for a finding that is serious, or worth 1 in so many of it.
const NOTABLE_SHARE: u64 = 20;
/// A plan is tried on the job that it would make this many times.
const FORECASTS: usize = 3;
/// Whoever measures a command wants advice on it, even if it is only a short trial.
const SHORTEST_COMMAND_SECS: u64 = 10;
/// A longer list of nodes would be broken across lines.
const MAX_EXCLUDE_COLUMNS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counsel {
    /// The costliest comes first.
    pub findings: Vec<Finding>,
    pub plan: Option<Plan>,
    /// One sentence. Every wasteful job has it.
    pub next_step: Option<String>,
}

/// Gives the findings, the costliest first. A job that is short, incompletely measured or hit by a
/// fault gets none.
pub fn findings(run: &Run, advice: &Advice) -> Vec<Finding> {
    Counsel::of(run, advice).findings
}

/// Names the same findings without working out a plan, which takes longer than finding them.
pub fn finding_names(run: &Run, advice: &Advice) -> Vec<String> {
    let findings = long_case(run, advice).as_ref().map(findings::all).unwrap_or_default();
    findings.into_iter().take(MAX_FINDINGS).map(|finding| finding.name).collect()
}

fn is_long(run: &Run, advice: &Advice) -> bool {
    let least = if run.record.gpuacct.command { SHORTEST_COMMAND_SECS } else { u64::MAX };
    run.elapsed_secs() >= Some(advice.min_secs.min(least).max(1))
}

fn long_case<'a>(run: &'a Run, advice: &'a Advice) -> Option<Case<'a>> {
    Case::of(run, advice).filter(|_| is_long(run, advice))
}

impl Counsel {
    pub fn of(run: &Run, advice: &Advice) -> Self {
        let case = long_case(run, advice);
        let mut findings = case.as_ref().map(findings::all).unwrap_or_default();
        let has_adjustments = findings.iter().any(|finding| finding.adjustment.is_some());
        let is_task = run.job.array_task.is_some();
        // The plan also mends what there is no room to tell of, or the next report would have another.
        let plan = case
            .as_ref()
            .filter(|_| has_adjustments)
            .and_then(|case| try_adjustments(case, &mut findings, is_task).plan());
        findings.truncate(MAX_FINDINGS);
        for finding in findings.iter_mut().filter(|finding| finding.in_plan) {
            finding.fix = plan.as_ref().and_then(Plan::as_directive);
        }
        let is_efficient = Verdict::of(run, advice) == Verdict::Efficient;
        let whole = case.map_or(0, |case| case.cost_of_whole_job());
        let matters = |finding: &&Finding| {
            !is_efficient
                || finding.serious
                || finding.cure.is_empty()
                || finding.cost >= whole.div_ceil(NOTABLE_SHARE)
        };
        let next_step = next_step(run, advice, findings.iter().find(matters), is_long(run, advice));
        let next_step = next_step.map(|step| run.record.gpuacct.vendor().fill(&step));
        Self { findings, plan, next_step }
    }
}

/// Gives one plan that suits every task of an array. It has none unless all have ended, and all
/// were measured.
pub fn plan_for_array<'a>(
    tasks: impl IntoIterator<Item = &'a Run>,
    advice: &Advice,
) -> Option<Plan> {
    let last_attempts = tasks.into_iter().filter(|task| !task.job.is(State::Requeued));
    let cases: Vec<_> = last_attempts.map(|task| Case::of(task, advice)).collect::<Option<_>>()?;
    let planners: Vec<_> =
        cases.iter().map(|case| try_adjustments(case, &mut findings::all(case), false)).collect();
    let has_long_task = cases.iter().any(|case| case.elapsed_secs >= advice.min_secs);
    Planner::plan_for_all(&planners).filter(|_| has_long_task)
}

/// The script of an array's task is that of all its tasks, so one task's run can't take from it.
fn try_adjustments<'a>(case: &'a Case, findings: &mut [Finding], is_task: bool) -> Planner<'a> {
    let mut planner = Planner::new(case);
    let mut adjustments: Vec<(Adjustment, &mut Finding)> = findings
        .iter_mut()
        .filter_map(|finding| Some((finding.adjustment.clone()?, finding)))
        .collect();
    adjustments.sort_by(|a, b| a.0.cmp(&b.0));
    for (adjustment, finding) in adjustments {
        let speaks_for_others = is_task && adjustment.takes_away() && !ended_early(case.run);
        let outcome = if speaks_for_others {
            Err(Obstacle::OneTaskOfMany)
        } else {
            planner.try_adjustment(&adjustment)
        };
        match outcome {
            Ok(()) => finding.in_plan = true,
            Err(obstacle) => finding.meet(obstacle),
        }
    }
    // Another size brings findings of its own, as when the cores are too many for fewer GPUs.
    for _ in 0..FORECASTS {
        let Some(next_run) = planner.forecast().filter(|_| !is_task) else { break };
        let next = Case::of(&next_run, case.advice).as_ref().map(findings::all).unwrap_or_default();
        let mut next: Vec<_> = next
            .into_iter()
            .filter_map(|finding| finding.adjustment)
            .filter(Adjustment::takes_away)
            .collect();
        next.sort();
        if next.iter().filter(|adjustment| planner.try_again(adjustment)).count() == 0 {
            break;
        }
    }
    planner
}

/// Slurm would otherwise hand the same GPU out again.
pub fn run_again_elsewhere(run: &Run) -> String {
    let failures = run.record.gpuacct.hardware_failures();
    // The option is there to be pasted into a shell, and a dump may hold any name.
    let is_plain = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let nodes: BTreeSet<_> = failures.map(|fault| fault.node.as_str()).filter(is_plain).collect();
    let option = format!(" with --exclude={}", Vec::from_iter(nodes.clone()).join(","));
    let fits = !nodes.is_empty() && option.len() <= MAX_EXCLUDE_COLUMNS;
    format!(
        "Run the job again{}, and tell the site about the fault.",
        if fits { &option } else { "" }
    )
}

fn next_step(run: &Run, advice: &Advice, first: Option<&Finding>, is_long: bool) -> Option<String> {
    let details = &run.record.gpuacct;
    let verdict = Verdict::of(run, advice);
    let idle = details.idle.as_ref().filter(|idle| !idle.hung);
    if idle.is_some() && run.ended_as_idle_at().is_some() {
        return Some(
            "End the job when its GPU work is done, or snooze it while it must wait.".to_owned(),
        );
    }
    // The error that ended the job comes first, unless a finding about the ending says more.
    let is_about_ending = |finding: &Finding| {
        ["out_of_memory", "time_limit_reached", "hung"].contains(&finding.name.as_str())
    };
    let has_own_cure = first.is_some_and(|finding| finding.name == "out_of_memory");
    if ran_out_of_memory(run) && !has_own_cure && verdict != Verdict::HardwareFault {
        return Some("Ask for more memory.".to_owned());
    }
    let cause = shown_cause(run)
        .filter(|_| verdict != Verdict::HardwareFault && !first.is_some_and(is_about_ending));
    if let Some(advice) = cause.and_then(cause_advice) {
        return Some(format!("{advice}."));
    }
    let step = match (first, verdict) {
        (Some(finding), _) if finding.in_plan => {
            return Some(format!("{}. The new options are at the end.", finding.cure));
        }
        // The bare cure would ask for the very change that the plan has held back.
        (Some(Finding { obstacle: Some(obstacle), cure, .. }), _) => match obstacle {
            Obstacle::NoRoom if has_own_cure => {
                "Ask for more memory in another partition, or try a smaller problem"
            }
            _ if has_own_cure => cure,
            _ if obstacle.rules_out_cure() => obstacle.sentence(),
            Obstacle::Tied(sentence) => sentence,
            _ => {
                return Some(format!(
                    "{cure}, but read the first advice at the end before you do."
                ));
            }
        },
        (Some(finding), _) if finding.cure.is_empty() => "Follow the first advice at the end",
        (Some(finding), _) => finding.cure,
        (None, Verdict::HardwareFault) if run.is_outside_slurm() => {
            "Tell whoever looks after this machine about the fault"
        }
        (None, Verdict::HardwareFault) if run.job.is(State::Requeued) => {
            "Tell the site about the fault"
        }
        (None, Verdict::HardwareFault) => return Some(run_again_elsewhere(run)),
        (None, _) if Hang::of(run, advice).is_some() => hang::READ_THE_LOG,
        (None, Verdict::Wasteful) if ended_early(run) => Obstacle::EndedEarly.sentence(),
        (None, Verdict::Wasteful)
            if details.used_gpus.is_some_and(|used| Some(used) < details.gpus) =>
        {
            if run.is_outside_slurm() {
                findings::NAME_THE_GPUS
            } else {
                "Check that the program can use all the GPUs that the job asks for"
            }
        }
        (None, Verdict::Wasteful) if !is_long => {
            "A job this short spends much of its time starting up. Give each job more work"
        }
        (None, Verdict::Wasteful) => {
            "Find out with a profiler, such as {profiler}, what the GPUs wait for"
        }
        (None, _) => return None,
    };
    Some(format!("{step}."))
}
