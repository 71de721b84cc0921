//! A grant, from Slurm's GrpTRESMins or from the site's own file.

use std::collections::HashMap;

use gpuacct_config::Staff;
use gpuacct_record::Period;
use gpuacct_slurm::accounts::{AccountTree, Limit};
use gpuacct_slurm::sshare::Share;
use gpuacct_slurm::usage_rules::UsageRules;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::calendar::{day_of, midnight};
use crate::totals::{Sum, Totals};

pub(super) const GPUS: &str = "gres/gpu";
pub(super) const BILLING: &str = "billing";
pub(super) const FACTORED_BILLING: &str = "factored_billing";
/// The pace of these last days tells when the hours will run out.
pub(super) const PACE_DAYS: i64 = 30;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    File,
    Slurm {
        /// They are unknown if slurmctld gave no answer.
        rules: Option<UsageRules>,
        /// The hours that slurmctld counts today.
        counted: Option<f64>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// Without one, it is for all clusters.
    pub cluster: Option<String>,
    pub account: String,
    /// Slurm's name for what is counted.
    pub resource: String,
    pub hours: f64,
    /// Without a first day, all use so far counts.
    pub first: Option<Date>,
    pub last: Option<Date>,
    pub source: Source,
}

/// Gives one cluster's limits as they stand on that day.
pub fn of_slurm(
    tree: &AccountTree,
    cluster: &str,
    (rules, shares): (Option<&UsageRules>, &[Share]),
    staff: &Staff,
    day: Date,
) -> Vec<Grant> {
    let between_resets = rules.and_then(|rules| rules.days_around(day));
    let since = staff.grants_since.and_then(|(year, month, day)| Date::new(year, month, day).ok());
    let shares: HashMap<_, _> = shares
        .iter()
        .filter(|share| share.user.is_none())
        .map(|share| (share.account.as_str(), share))
        .collect();
    let grant = |Limit { account, resource, minutes, .. }: Limit| {
        let counted = shares.get(account).and_then(|share| share.minutes.get(resource)?.0);
        Grant {
            cluster: Some(cluster.to_owned()),
            account: account.to_owned(),
            resource: resource.to_owned(),
            hours: minutes as f64 / 60.0,
            first: between_resets.map(|(first, _)| first).max(since),
            last: between_resets.map(|(_, last)| last),
            source: Source::Slurm {
                rules: rules.cloned(),
                counted: counted.map(|minutes| minutes as f64 / 60.0),
            },
        }
    };
    tree.limits().filter(|limit| limit.cluster == cluster).map(grant).collect()
}

impl Grant {
    /// Gives the time for which it holds.
    pub fn period(&self, zone: &TimeZone) -> Period {
        let end = self.last.and_then(|day| midnight(day.tomorrow().ok()?, zone));
        Period::between(self.first.and_then(|day| midnight(day, zone)), end)
    }

    /// Gives the time whose use counts until then, and the last part of it, which sets the pace.
    pub fn counted_until(&self, time: i64, zone: &TimeZone) -> [Period; 2] {
        let whole = self.period(zone);
        let all = Period { end: whole.end.min(time), ..whole };
        let recent = day_of(all.end - 1, zone)
            .and_then(|day| midnight(day.saturating_sub((PACE_DAYS - 1).days()), zone));
        [all, Period { start: all.start.max(recent.unwrap_or(all.start)), ..all }]
    }

    /// Whether that account's jobs on that cluster use it up.
    pub fn covers(&self, tree: &AccountTree, cluster: &str, account: &str) -> bool {
        // A dump may not name its cluster.
        let is_there = self.cluster.as_ref().is_none_or(|own| own == cluster || cluster.is_empty());
        is_there && tree.is_within(cluster, account, &self.account)
    }

    /// Gives the hours that those jobs have taken of it. Slurm applies the usage factor to each resource.
    pub(super) fn hours_of(&self, jobs: &Totals) -> Option<f64> {
        let (sum, has_cpu_jobs_too) = match (&self.source, self.resource.as_str()) {
            (Source::Slurm { rules: None, .. }, _) => return None,
            (Source::File, GPUS) => (Sum::Allocated, false),
            (Source::File, BILLING) => (Sum::Billing, true),
            (_, BILLING | FACTORED_BILLING) => (Sum::FactoredBilling, true),
            (_, GPUS) => (Sum::FactoredGpus, false),
            (_, "cpu") => (Sum::FactoredCores, true),
            _ => return None,
        };
        if matches!(sum, Sum::Billing | Sum::FactoredBilling) && jobs.get(Sum::Unbilled) > Some(0.0)
        {
            return None;
        }
        let has_none = jobs.jobs == 0 && !(has_cpu_jobs_too && jobs.count(Sum::CpuJobs) > 0);
        jobs.get(sum).or(has_none.then_some(0.0)).map(|secs| secs / 3600.0)
    }

    pub(super) fn unit(&self) -> String {
        match self.resource.as_str() {
            GPUS => "GPU-hours".to_owned(),
            FACTORED_BILLING => "factored billing hours".to_owned(),
            "cpu" => "core-hours".to_owned(),
            other => format!("{other} hours"),
        }
    }
}
