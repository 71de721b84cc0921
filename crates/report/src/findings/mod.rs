//! What went wrong in a job.

mod gpus;
mod habits;
mod host;
mod rule;

pub use self::rule::Finding;
use crate::case::Case;
use crate::ending::ended_early;
use crate::plan::Wish;

/// Each finding, and those that it explains or whose advice would contradict its own.
const SUPERSEDES: [(&str, &[&str]); 6] = [
    ("starved_gpu", &["low_gpu_use", "mig_fits"]),
    ("unused_gpu", &["spread_thin", "many_cores", "idle_cpu"]),
    ("low_gpu_use", &["spread_thin", "many_cores", "idle_cpu"]),
    ("serial", &["many_cores", "idle_cpu"]),
    ("many_cores", &["idle_cpu"]),
    ("out_of_memory", &["memory_over_asked"]),
];

/// Gives every finding, the costliest first.
pub fn all(case: &Case) -> Vec<Finding> {
    let by_rules = gpus::RULES.iter().chain(host::RULES).filter_map(|rule| rule(case));
    let mut found: Vec<_> = by_rules.chain(habits::findings(case)).collect();
    found.retain(|finding| !case.advice.off.contains(&finding.name));
    // A job that was stopped early may not have come to need its cores, memory or nodes.
    let is_about_gpus = |wish: &Wish| matches!(wish, Wish::NoUnusedGpus | Wish::FewerGpus(_));
    let is_premature =
        |wish: &Wish| ended_early(case.run) && wish.takes_away() && !is_about_gpus(wish);
    found.retain(|finding| !finding.wish.as_ref().is_some_and(is_premature));
    for (name, superseded) in SUPERSEDES {
        if found.iter().any(|finding| finding.name == name) {
            found.retain(|finding| !superseded.contains(&finding.name.as_str()));
        }
    }
    found.sort_by_key(|finding| std::cmp::Reverse((finding.cost, finding.serious)));
    for finding in &mut found {
        finding.link = case.advice.links.get(&finding.name).cloned();
    }
    found
}
