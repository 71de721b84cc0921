//! Fits the findings to a command that `gpuacct run` measured.

use gpuacct_record::Run;

use super::rule::Finding;

pub const NAME_THE_GPUS: &str =
    "Have the program use the GPUs, or name those that it needs in {visible}";

/// The findings whose cures need Slurm, each with one that doesn't.
const CURES: [(&str, &str); 4] = [
    ("unused_gpu", NAME_THE_GPUS),
    ("slow_start", "Find out what the program does before it uses the GPU"),
    ("idle_tail", "Find out what the program does after it has used the GPU"),
    ("far_from_gpu", "Bind each process to the cores near its GPU"),
];

pub fn fit(finding: &mut Finding, run: &Run) {
    if !run.record.gpuacct.command {
        return;
    }
    // One command says too little of what its whole job needs.
    finding.adjustment = None;
    if !run.is_outside_slurm() {
        return;
    }
    finding.fix = (finding.fix.as_deref())
        .and_then(|fix| fix.strip_prefix("srun {profile}"))
        .map(|program| format!("{{profile}}{program}"));
    if let Some(&(_, cure)) = CURES.iter().find(|(name, _)| *name == finding.name) {
        finding.text = finding.text.replace(finding.cure, cure);
        finding.cure = cure;
    }
}
