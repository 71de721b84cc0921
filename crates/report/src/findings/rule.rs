//! A rule looks at a case, and may give a finding.

use gpuacct_config::Advice;
use gpuacct_record::Run;
use serde::Serialize;

use crate::GpuTime;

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
    pub(super) cost: u64,
}

impl Finding {
    pub(super) fn new(name: &str, cost: u64, text: String, fix: String) -> Self {
        Self { name: name.to_owned(), serious: false, text, fix: Some(fix), link: None, cost }
    }

    pub(super) fn serious(self, serious: bool) -> Self {
        Self { serious, ..self }
    }
}

/// What each rule looks at.
pub struct Case<'a> {
    pub run: &'a Run,
    pub advice: &'a Advice,
    pub time: GpuTime,
    pub secs: u64,
    pub gpus: u64,
    pub nodes: u64,
}

/// sbatch refuses the two options together.
pub fn ask_for_cores(each_gpu: u64) -> String {
    format!("#SBATCH --cpus-per-gpu={each_gpu}  # in place of --cpus-per-task")
}

pub type Rule = fn(&Case) -> Option<Finding>;
