//! One user's sums, and their worst jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuacct_advice::format::{self, ascii};
use gpuacct_advice::{Counsel, Verdict};
use gpuacct_config::Advice;
use gpuacct_record::units::percent;

use crate::Judged;

const JOBS_NAMED: usize = 5;

pub struct Example {
    wasted_secs: u64,
    /// Of two jobs that wasted the same, the one that was listed first comes first.
    nth: u64,
    pub id: String,
    pub paragraph: String,
}

/// The wasteful jobs that were charged to one account.
#[derive(Default)]
struct Charged {
    wasted_secs: u64,
    /// The worst job comes first.
    examples: Vec<Example>,
}

#[derive(Default)]
pub struct User {
    pub jobs: u64,
    pub wasteful_jobs: u64,
    /// This is the user's figure in `top`, which includes the idle time of efficient jobs.
    pub wasted_secs: u64,
    measured_secs: u64,
    /// An unknown account has the empty name.
    accounts: BTreeMap<String, Charged>,
}

impl User {
    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        let [wasted_secs, measured_secs] =
            [job.time.wasted, job.time.measured].map(|secs| job.counted(secs.unwrap_or_default()));
        self.jobs += 1;
        self.wasted_secs = self.wasted_secs.saturating_add(wasted_secs);
        self.measured_secs = self.measured_secs.saturating_add(measured_secs);
        if job.verdict != Verdict::Wasteful {
            return;
        }
        self.wasteful_jobs += 1;
        let account = job.run.job.account.clone().unwrap_or_default();
        let Charged { wasted_secs: sum, examples } = self.accounts.entry(account).or_default();
        *sum = sum.saturating_add(wasted_secs);
        let rank = examples.partition_point(|example| example.wasted_secs >= wasted_secs);
        if rank < JOBS_NAMED {
            let (id, paragraph) = (ascii(&job.run.id(), 24), paragraph(job, wasted_secs, advice));
            examples.insert(rank, Example { wasted_secs, nth: self.jobs, id, paragraph });
            examples.truncate(JOBS_NAMED);
        }
    }

    /// Gives the time that the wasteful jobs left unused.
    pub fn wasteful_secs(&self) -> u64 {
        self.accounts.values().map(|charged| charged.wasted_secs).fold(0, u64::saturating_add)
    }

    pub fn wasted_pct(&self) -> Option<u64> {
        percent(self.wasted_secs, self.measured_secs)
    }

    /// Names the account in which wasteful jobs left the most time unused.
    pub fn worst_account(&self) -> Option<&str> {
        let worst = self.accounts.iter().min_by_key(|(_, charged)| Reverse(charged.wasted_secs));
        worst.map(|(name, _)| name.as_str())
    }

    pub fn wastes_in_several_accounts(&self) -> bool {
        self.accounts.len() > 1
    }

    /// Lists the worst jobs of one account, or else of all.
    pub fn examples(&self, account: Option<&str>) -> Vec<&Example> {
        let wanted =
            self.accounts.iter().filter(|(name, _)| account.is_none_or(|only| only == *name));
        let mut examples: Vec<_> = wanted.flat_map(|(_, charged)| &charged.examples).collect();
        examples.sort_by_key(|example| (Reverse(example.wasted_secs), example.nth));
        examples.truncate(JOBS_NAMED);
        examples
    }
}

fn paragraph(job: &Judged, wasted_secs: u64, advice: &Advice) -> String {
    let name = job.run.job.name.as_ref().map(|name| format!(" \"{}\"", ascii(name, 30)));
    let heading = format!(
        "Job {}{} left {} unused.",
        ascii(&job.run.id(), 24),
        name.unwrap_or_default(),
        format::gpu_time(wasted_secs),
    );
    [vec![heading], advice_lines(job, advice)].concat().join("\n")
}

/// Says how to mend the job.
fn advice_lines(job: &Judged, advice: &Advice) -> Vec<String> {
    let counsel = Counsel::of(&job.run, advice);
    if counsel.findings.is_empty() {
        counsel.next_step.into_iter().collect()
    } else {
        counsel.lines()
    }
}
