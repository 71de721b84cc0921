//! One report for all the components of a heterogeneous job.

use gpuacct_config::Config;
use gpuacct_record::{Energy, GpuTime, Record, Run, Script, Status};
use jiff::tz::TimeZone;

use super::table::{MAX_COLUMNS, table};
use super::{Block, Extras, MAX_LINES, Report, blocks, headline, join, notes, wrapped};
use crate::columns::Align::{Left, Right};
use crate::counsel::MAX_FINDINGS;
use crate::format::{self, count, or_unknown};
use crate::{Cost, Counsel, Verdict};

const MAX_VERDICTS: usize = 3;
const MAX_ROWS: usize = 6;
/// The gravest comes first.
const VERDICTS: [Verdict; 7] = [
    Verdict::HardwareFault,
    Verdict::Wasteful,
    Verdict::NoVerdictYet,
    Verdict::NotMeasurable,
    Verdict::Failed,
    Verdict::Efficient,
    Verdict::NoGpu,
];

pub struct Components<'a> {
    /// The first component comes first, and has the job's script and output.
    runs: Vec<Run>,
    config: &'a Config,
    zone: &'a TimeZone,
}

impl<'a> Components<'a> {
    /// Gives `None` unless these are several components, in their order.
    pub fn new(mut runs: Vec<Run>, config: &'a Config, zone: &'a TimeZone) -> Option<Self> {
        let is_in_order = (0..).zip(&runs).all(|(nth, run)| run.job.component() == Some(nth));
        let (first, later) =
            runs.split_first_mut().filter(|(_, later)| is_in_order && !later.is_empty())?;
        let script =
            first.record.gpuacct.request.as_ref().and_then(|request| request.script.as_ref());
        for (nth, run) in later.iter_mut().enumerate() {
            if let Some((request, script)) = run.record.gpuacct.request.as_mut().zip(script) {
                // Without `hetjob` lines, the component's options were all on the command line.
                let options = script
                    .later_options
                    .get(nth)
                    .cloned()
                    .or(script.later_options.is_empty().then(Vec::new));
                request.script = options.map(|options| Script { options, ..script.clone() });
            }
        }
        Some(Self { runs, config, zone })
    }

    /// Gives the components, each with what the job's script says of it.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    fn report<'r>(&'r self, run: &'r Run) -> Report<'r> {
        Report { run, config: self.config, zone: self.zone }
    }

    /// Writes the report within [`MAX_LINES`]. If not all fits, the notes are left out first, then
    /// the quotas, and then the advice for the components that matter least.
    pub fn text(&self, extras: &Extras) -> String {
        let advice = &self.config.advice;
        let mut parts: Vec<_> = self
            .runs
            .iter()
            .enumerate()
            .map(|(nth, run)| {
                (
                    nth,
                    if run.may_have_gpus() { Verdict::of(run, advice) } else { Verdict::NoGpu },
                    Counsel::of(run, advice),
                )
            })
            .collect();
        parts.sort_by_key(|(_, verdict, _)| VERDICTS.iter().position(|known| known == verdict));
        let whole = self.whole();
        let with = |(with_notes, with_quotas, advised): (bool, bool, usize)| {
            let each_note = |(nth, run): (usize, &Run)| {
                notes::notes(run, self.zone, 1)
                    .into_iter()
                    .map(move |note| format!("Component {nth}: {note}"))
            };
            let notes = self.runs.iter().enumerate().filter(|_| with_notes).flat_map(each_note);
            join(
                [
                    [blocks::title(&whole)]
                        .into_iter()
                        .chain(self.headline(&parts, extras))
                        .collect(),
                    blocks::times(&whole, self.zone),
                    blocks::owner(&whole),
                    blocks::totals(&whole.record),
                    self.table(),
                    blocks::quotas(if with_quotas { extras.quotas } else { &[] }),
                    wrapped(notes),
                    blocks::cost(&self.cost().cells(&self.config.rates)),
                    advice_lines(&parts, advised),
                    self.report(&whole).foot(extras.remarks),
                ]
                .iter(),
            )
        };
        let mut texts =
            [(true, true, MAX_FINDINGS), (false, true, MAX_FINDINGS), (false, false, 1)]
                .into_iter()
                .map(with);
        texts
            .find(|text| text.lines().count() <= MAX_LINES)
            .unwrap_or_else(|| with((false, false, 0)))
    }

    fn headline(&self, parts: &[(usize, Verdict, Counsel)], extras: &Extras) -> Block {
        let (first, advice) = (&self.runs[0], &self.config.advice);
        let judged = parts.iter().filter(|(_, verdict, _)| *verdict != Verdict::NoGpu);
        let mut verdicts: Vec<_> = judged
            .take(MAX_VERDICTS)
            .map(|&(nth, verdict, _)| {
                of_component(&verdict.sentence(&self.runs[nth], self.zone), nth)
            })
            .collect();
        if verdicts.is_empty() {
            verdicts.push("No GPU: none of the job's components had one.".to_owned());
        }
        // What ended the job comes before any waste, unless that was a fault.
        let has_fault = parts[0].1 == Verdict::HardwareFault;
        let ending =
            if has_fault { Vec::new() } else { headline::ending(first, advice, self.zone) };
        let of_ending =
            parts.iter().find(|(nth, ..)| *nth == 0 && !has_fault && first.cause().is_some());
        let of_memory =
            parts.iter().find(|(nth, ..)| crate::ending::ran_out_of_memory(&self.runs[*nth]));
        let is_fine = |part: &&(usize, Verdict, Counsel)| {
            part.1 == Verdict::NoGpu && parts[0].1 != Verdict::NoGpu
        };
        let mut steps = of_memory
            .into_iter()
            .chain(of_ending)
            .chain(parts.iter().filter(|part| !is_fine(part)));
        let next = steps.find_map(|(nth, _, counsel)| {
            let (first, rest) = counsel.next_step.as_ref()?.split_at_checked(1)?;
            Some(format!("For component {nth}, {}{rest}", first.to_lowercase()))
        });
        wrapped(extras.add_to([ending, verdicts].concat(), next.as_deref()))
    }

    /// Gives the first component with the sums of all. A sum is unknown if one of its parts is.
    fn whole(&self) -> Run {
        let mut whole = self.runs[0].clone();
        let with_gpus =
            || self.runs.iter().filter(|run| run.may_have_gpus()).map(|run| &run.record);
        let combined = |figure: fn(&Record) -> Option<u64>, combine: fn(u64, u64) -> u64| {
            with_gpus().map(figure).reduce(|a, b| Some(combine(a?, b?)))?
        };
        let record = &mut whole.record;
        record.gpusecs = combined(|record| record.gpusecs, u64::saturating_add);
        record.maxgpusecs = combined(|record| record.maxgpusecs, u64::max);
        record.maxmem = combined(|record| record.maxmem, u64::max);
        record.summem = combined(|record| record.summem, u64::saturating_add);
        record.gpuacct.status = if with_gpus().count() > 0 { Status::Used } else { Status::NoGpu };
        // A record has 0 for a count of nodes that is unknown.
        let mut nodes = self.runs.iter().map(|run| run.record.gpuacct.nodes);
        record.gpuacct.nodes = nodes
            .try_fold(0_u64, |all, own| (own > 0).then(|| all.saturating_add(own)))
            .unwrap_or(0);
        let measured = self
            .runs
            .iter()
            .filter(|run| run.may_have_gpus() || run.record.gpuacct.energy.is_some());
        let add = |a: Option<Energy>, b: Option<Energy>| {
            let (a, b) = a.zip(b).filter(|(a, b)| Energy { joules: b.joules, ..*a } == *b)?;
            Some(Energy { joules: a.joules.saturating_add(b.joules), ..a })
        };
        record.gpuacct.energy = measured.map(|run| run.record.gpuacct.energy).reduce(add).flatten();
        whole.job.printed_id = None;
        whole
    }

    fn cost(&self) -> Cost {
        let priced = self.runs.iter().filter(|run| run.may_have_gpus());
        let each: Vec<_> = priced.map(|run| Cost::of(run, &self.config.rates)).collect();
        let sum =
            |part: fn(&Cost) -> Option<f64>| each.iter().map(part).reduce(|a, b| Some(a? + b?))?;
        Cost {
            hardware: sum(|cost| cost.hardware),
            cloud: sum(|cost| cost.cloud),
            ..Cost::of(&self.whole(), &self.config.rates)
        }
    }

    fn table(&self) -> Block {
        let row = |run: &Run| {
            let details = &run.record.gpuacct;
            let cell = |text: Option<String>| {
                if run.may_have_gpus() { or_unknown(text) } else { "-".to_owned() }
            };
            [
                format::ascii(&run.id(), 24),
                or_unknown((details.nodes > 0).then(|| details.nodes.to_string())),
                cell(details.gpus.map(|gpus| gpus.to_string())),
                cell(details.used_gpus.map(|gpus| gpus.to_string())),
                cell(GpuTime::of(run).busy_pct().map(|pct| format!("{pct} %"))),
                cell(run.record.maxmem.map(format::mebibytes)),
            ]
        };
        let columns = [
            ("Component", Left),
            ("Nodes", Right),
            ("GPUs", Right),
            ("Used", Right),
            ("GPU busy", Right),
            ("Max mem", Right),
        ];
        let rows: Vec<_> = self.runs.iter().take(MAX_ROWS).map(row).collect();
        let more = self
            .runs
            .len()
            .checked_sub(MAX_ROWS + 1)
            .map(|more| format!("And {}.", count(more as u64 + 1, "more component")));
        table(&columns, &rows).into_iter().chain(more).collect()
    }
}

fn of_component(sentence: &str, nth: usize) -> String {
    format!("{} (component {nth}).", sentence.trim_end_matches('.'))
}

/// Gives the costliest findings of all, and the plans of the components that those are about.
fn advice_lines(parts: &[(usize, Verdict, Counsel)], most: usize) -> Block {
    let mut findings: Vec<_> = parts
        .iter()
        .flat_map(|(nth, _, counsel)| counsel.findings.iter().map(move |finding| (*nth, finding)))
        .collect();
    findings.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.cost));
    findings.truncate(most);
    let each = (1..).zip(&findings).flat_map(|(rank, (nth, finding))| {
        finding.lines_beside_plan(&format!("{rank}. Component {nth}. "))
    });
    let advised = parts.iter().filter(|(own, ..)| findings.iter().any(|(nth, _)| nth == own));
    let plans =
        advised.filter_map(|(.., counsel)| counsel.plan.as_ref()).flat_map(crate::Plan::lines);
    each.chain(plans.map(|line| format::ascii(&line, MAX_COLUMNS))).collect()
}
