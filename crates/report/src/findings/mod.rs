//! What went wrong, and the line that mends it next time.

mod gpus;
mod habits;
mod host;

use gpuacct_config::Advice;
use gpuacct_record::Run;
use serde::Serialize;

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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub name: String,
    pub serious: bool,
    pub text: String,
    /// The line to paste.
    pub fix: Option<String>,
    pub link: Option<String>,
    /// A rough figure in GPU-seconds, which only ranks the findings.
    #[serde(skip)]
    cost: u64,
}

impl Finding {
    fn new(name: &str, cost: u64, text: String, fix: String) -> Self {
        Self { name: name.to_owned(), serious: false, text, fix: Some(fix), link: None, cost }
    }

    fn serious(self, serious: bool) -> Self {
        Self { serious, ..self }
    }
}

/// What each rule looks at.
struct Case<'a> {
    run: &'a Run,
    advice: &'a Advice,
    time: GpuTime,
    secs: u64,
    gpus: u64,
    nodes: u64,
}

/// The costliest first. A job that is short, incompletely measured or hit by a fault gets none.
pub fn findings(run: &Run, advice: &Advice) -> Vec<Finding> {
    let details = &run.record.gpuacct;
    let secs = run.elapsed_secs().filter(|&secs| secs >= advice.min_secs.max(1));
    let Some(secs) = secs.filter(|_| is_ground_for_advice(details, advice)) else {
        return Vec::new();
    };
    if Verdict::of(run, advice) == Verdict::HardwareFault {
        return Vec::new();
    }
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

/// sbatch refuses the two options together.
fn ask_for_cores(each_gpu: u64) -> String {
    format!("#SBATCH --cpus-per-gpu={each_gpu}  # in place of --cpus-per-task")
}

type Rule = fn(&Case) -> Option<Finding>;
