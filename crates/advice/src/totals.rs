//! The job's declared figures in words, for `show --all` and the page.

use gpuacct_record::units::{MIB, round_secs};
use gpuacct_record::{Run, Scope, Total, Unit};
use serde::Serialize;

use crate::format;

#[derive(Serialize)]
#[non_exhaustive]
pub struct WordedTotal {
    pub label: &'static str,
    /// The value with its unit.
    pub text: String,
    /// The value again if it is a percentage, which the page draws as a bar.
    pub pct: Option<u64>,
    /// What was merged, such as "sum of 2 nodes", and whether some of the job is missing from it.
    pub basis: String,
}

/// An unknown figure is left out.
pub fn worded_totals(run: &Run) -> Vec<WordedTotal> {
    let totals = run.record.gpuacct.known_totals();
    let shares_a_node =
        totals.iter().any(|total| total.figure.name == "shared_nodes" && total.value > 0);
    let word = |total: Total| WordedTotal {
        label: total.figure.label,
        text: with_unit(total.value, total.figure.unit),
        pct: (total.figure.unit == Unit::Percent).then_some(total.value),
        basis: basis(&total, run, shares_a_node),
    };
    totals.into_iter().map(word).collect()
}

fn with_unit(value: u64, unit: Unit) -> String {
    match unit {
        Unit::Count => value.to_string(),
        Unit::Bytes => format::size(value),
        Unit::Mebibytes => format::size(value.saturating_mul(MIB)),
        Unit::Milliseconds if (1..1000).contains(&value) => format!("{value} ms"),
        Unit::Milliseconds => format::duration(round_secs(value)),
        Unit::Percent => format!("{value} %"),
        Unit::Hundredths => format!("{}.{:02}", value / 100, value % 100),
        Unit::Joules => format::energy(value),
    }
}

fn basis(&Total { figure, from, is_whole, .. }: &Total, run: &Run, shares_a_node: bool) -> String {
    let (thing, is_shared) = match figure.scope {
        Scope::Node => ("node", figure.of_whole_node && shares_a_node),
        Scope::Gpu => ("GPU", run.record.gpuacct.shares_a_gpu()),
    };
    let merged = if from > 1 { format!("{} of ", figure.merge) } else { String::new() };
    let only = if is_whole { "" } else { " only; the others are unknown" };
    let shared = if is_shared { ", with other jobs' use" } else { "" };
    format!("{merged}{}{only}{shared}", format::count(from, thing))
}
