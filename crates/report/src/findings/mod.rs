//! What went wrong, and the line that mends it next time.

mod gpus;
mod habits;
mod host;
mod rule;

use gpuacct_config::Advice;
use gpuacct_record::Run;

use self::rule::Case;
pub use self::rule::Finding;
use crate::{GpuTime, Verdict, is_ground_for_advice};

const MAX_FINDINGS: usize = 3;
/// Each finding, and those that it explains or whose advice would contradict its own.
const SUPERSEDES: [(&str, &[&str]); 6] = [
    ("starved_gpu", &["low_gpu_use", "mig_fits"]),
    ("unused_gpu", &["spread_thin", "many_cores", "idle_cpu"]),
    ("low_gpu_use", &["spread_thin", "many_cores", "idle_cpu"]),
    ("serial", &["many_cores", "idle_cpu"]),
    ("many_cores", &["idle_cpu"]),
    ("out_of_memory", &["memory_over_asked"]),
];

/// Gives the findings, the costliest first. A job that is short, incompletely measured or hit by a
/// fault gets none.
pub fn findings(run: &Run, advice: &Advice) -> Vec<Finding> {
    let details = &run.record.gpuacct;
    let secs = run.elapsed_secs().filter(|&secs| secs >= advice.min_secs.max(1));
    let Some(secs) = secs.filter(|_| is_ground_for_advice(details, advice)) else {
        return Vec::new();
    };
    // No one size of a resized job is the one to advise on.
    if Verdict::of(run, advice) == Verdict::HardwareFault || details.resized {
        return Vec::new();
    }
    let secs = secs.saturating_sub(details.suspendedsecs.unwrap_or_default()).max(1);
    let (gpus, nodes) = (details.gpus.unwrap_or_default(), details.nodes.max(1));
    // A damaged record could overflow the rules' products.
    if secs.max(gpus).max(nodes) > 1 << 26 {
        return Vec::new();
    }
    let case = Case { run, advice, time: GpuTime::of(run), secs, gpus, nodes };
    let by_rules = gpus::RULES.iter().chain(host::RULES).filter_map(|rule| rule(&case));
    let mut found: Vec<_> = by_rules.chain(habits::findings(&case)).collect();
    found.retain(|finding| !advice.off.contains(&finding.name));
    for (name, superseded) in SUPERSEDES {
        if found.iter().any(|finding| finding.name == name) {
            found.retain(|finding| !superseded.contains(&finding.name.as_str()));
        }
    }
    found.sort_by_key(|finding| std::cmp::Reverse((finding.cost, finding.serious)));
    found.truncate(MAX_FINDINGS);
    for finding in &mut found {
        finding.link = advice.links.get(&finding.name).cloned();
    }
    found
}
