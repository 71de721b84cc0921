//! A rule looks at a case, and may give a finding.

use gpuacct_record::Vendor;
use serde::Serialize;

use crate::case::Case;
use crate::plan::{Adjustment, Obstacle};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub name: String,
    pub serious: bool,
    pub text: String,
    /// The line to paste. All findings that the job's plan mends have the same one.
    pub fix: Option<String>,
    pub link: Option<String>,
    /// Whether the job's plan mends it.
    pub in_plan: bool,
    /// Why the plan doesn't.
    pub caveat: Option<String>,
    /// The waiting or idle GPU-seconds that it speaks of, if it speaks of any.
    pub lost_gpu_secs: Option<u64>,
    /// A rough figure in GPU-seconds, which only ranks the findings.
    #[serde(skip)]
    pub(crate) cost: u64,
    /// What to do about it. It is the end of `text`, but with its blanks unfilled.
    #[serde(skip)]
    pub(crate) cure: &'static str,
    #[serde(skip)]
    pub(crate) adjustment: Option<Adjustment>,
    #[serde(skip)]
    pub(crate) obstacle: Option<Obstacle>,
}

impl Finding {
    /// `seen` and `cure` are sentences without their full stops.
    pub(super) fn new(name: &str, cost: u64, seen: String, cure: &'static str) -> Self {
        let text = if cure.is_empty() { seen } else { format!("{seen}. {cure}") };
        let name = name.to_owned();
        Self {
            name,
            serious: false,
            text,
            fix: None,
            link: None,
            in_plan: false,
            caveat: None,
            lost_gpu_secs: None,
            cost,
            cure,
            adjustment: None,
            obstacle: None,
        }
    }

    /// Makes a finding about so many unused GPU-seconds.
    pub(super) fn of_waste(name: &str, gpu_secs: u64, seen: String, cure: &'static str) -> Self {
        Self { lost_gpu_secs: Some(gpu_secs), ..Self::new(name, gpu_secs, seen, cure) }
    }

    pub(super) fn serious(self, serious: bool) -> Self {
        Self { serious, ..self }
    }

    /// Has the planner try a change to the job's request.
    pub(super) fn adjusting(self, adjustment: Adjustment) -> Self {
        Self { adjustment: Some(adjustment), ..self }
    }

    /// Gives a command to paste. It must be safe whatever the plan changes.
    pub(super) fn with_command(self, command: &str) -> Self {
        Self { fix: Some(command.to_owned()), ..self }
    }

    /// Puts it into the vendor's words. A site's own finding has no cure, and stays as it is.
    pub(super) fn fill(&mut self, vendor: Vendor) {
        if !self.cure.is_empty() {
            self.text = vendor.fill(&self.text);
            self.fix = self.fix.as_deref().map(|fix| vendor.fill(fix));
        }
    }

    pub(crate) fn meet(&mut self, obstacle: Obstacle) {
        self.caveat = Some(obstacle.sentence().to_owned());
        if obstacle.rules_out_cure() {
            let seen = self.text.strip_suffix(self.cure).unwrap_or(&self.text);
            self.text = seen.trim_end_matches(['.', ' ']).to_owned();
        }
        self.serious &= !matches!(obstacle, Obstacle::EndedEarly | Obstacle::EndingUnknown);
        self.obstacle = Some(obstacle);
    }
}

pub type Rule = fn(&Case) -> Option<Finding>;
