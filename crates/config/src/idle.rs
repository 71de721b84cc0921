//! The site's policy for jobs whose GPUs stand idle.

use serde::Deserialize;

use crate::error::Cause;

const MAX_RULES: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Idle {
    pub warn_secs: Option<u64>,
    pub cancel_secs: Option<u64>,
    pub loading_grace_secs: u64,
    pub cancel_hung: bool,
    pub cancel_blips: bool,
    pub warn_unused_gpus: bool,
    pub dry_run: bool,
    pub max_snooze_secs: u64,
    pub max_signal_secs: u64,
    /// Bursts of work that take less than this share of the time are blips.
    pub blip_pct: u64,
    /// This is a share of one core.
    pub loading_cpu_pct: u64,
    pub loading_mib_per_sec: u64,
    pub exempt_users: Vec<String>,
    pub exempt_accounts: Vec<String>,
    pub exempt_partitions: Vec<String>,
    pub exempt_qos: Vec<String>,
    pub(crate) rules: Vec<Rule>,
}

/// A job matches if it is in every list that the rule has.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rule {
    users: Option<Vec<String>>,
    accounts: Option<Vec<String>>,
    partitions: Option<Vec<String>>,
    qos: Option<Vec<String>>,
    exempt: bool,
    warn_only: bool,
    dry_run: bool,
    warn_secs: Option<u64>,
    cancel_secs: Option<u64>,
    loading_grace_secs: Option<u64>,
    max_snooze_secs: Option<u64>,
    cancel_hung: Option<bool>,
    cancel_blips: Option<bool>,
    warn_unused_gpus: Option<bool>,
}

/// What a policy can tell jobs apart by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject<'a> {
    pub user: &'a str,
    pub account: &'a str,
    pub partition: &'a str,
    pub qos: &'a str,
}

/// The policy as it applies to one job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub warn_secs: u64,
    /// It is always more than `warn_secs`.
    pub cancel_secs: Option<u64>,
    pub loading_grace_secs: u64,
    pub cancel_hung: bool,
    pub cancel_blips: bool,
    pub warn_unused_gpus: bool,
    pub dry_run: bool,
    pub max_snooze_secs: u64,
    pub max_signal_secs: u64,
    pub blip_pct: u64,
}

impl Default for Idle {
    fn default() -> Self {
        Self {
            warn_secs: None,
            cancel_secs: None,
            loading_grace_secs: 3600,
            cancel_hung: false,
            cancel_blips: false,
            warn_unused_gpus: false,
            dry_run: false,
            max_snooze_secs: 8 * 3600,
            max_signal_secs: 600,
            blip_pct: 5,
            loading_cpu_pct: 50,
            loading_mib_per_sec: 1,
            exempt_users: Vec::new(),
            exempt_accounts: Vec::new(),
            exempt_partitions: Vec::new(),
            exempt_qos: Vec::new(),
            rules: Vec::new(),
        }
    }
}

impl Idle {
    /// None of a policy's times may be longer.
    pub const MAX_SECS: u64 = 30 * 86_400;

    /// Gives `None` for a job that the policy leaves alone. The first rule that matches counts.
    pub fn terms_for(&self, job: &Subject) -> Option<Terms> {
        let exempt =
            [&self.exempt_users, &self.exempt_accounts, &self.exempt_partitions, &self.exempt_qos];
        if exempt.into_iter().zip(job.names()).any(|(list, name)| has(list, name)) {
            return None;
        }
        let usual = Rule::default();
        self.terms_under(self.rules.iter().find(|rule| rule.matches(job)).unwrap_or(&usual))
    }

    /// Lists all the terms that some job may get. It is empty where the site has no policy.
    pub fn all_terms(&self) -> Vec<Terms> {
        let usual = Rule::default();
        self.rules.iter().chain([&usual]).filter_map(|rule| self.terms_under(rule)).collect()
    }

    /// Lists the partitions that the policy names.
    pub fn partitions(&self) -> impl Iterator<Item = &String> {
        let of_rules = self.rules.iter().flat_map(|rule| rule.partitions.iter().flatten());
        self.exempt_partitions.iter().chain(of_rules)
    }

    /// Whether some rule or exemption depends on a job's QOS.
    pub fn goes_by_qos(&self) -> bool {
        !self.exempt_qos.is_empty() || self.rules.iter().any(|rule| rule.qos.is_some())
    }

    /// A job must have time between its warning and its end.
    pub fn cancels_without_notice(&self) -> bool {
        self.lacks_notice(&Rule::default()) || self.rules.iter().any(|rule| self.lacks_notice(rule))
    }

    fn lacks_notice(&self, rule: &Rule) -> bool {
        let warn_secs = rule.warn_secs.or(self.warn_secs);
        !rule.exempt
            && self.cancel_secs_under(rule).is_some_and(|secs| warn_secs.is_none_or(|w| secs <= w))
    }

    fn cancel_secs_under(&self, rule: &Rule) -> Option<u64> {
        rule.cancel_secs.or(self.cancel_secs).filter(|_| !rule.warn_only)
    }

    fn terms_under(&self, rule: &Rule) -> Option<Terms> {
        let warn_secs = rule.warn_secs.or(self.warn_secs).filter(|_| !rule.exempt)?;
        Some(Terms {
            warn_secs,
            cancel_secs: self.cancel_secs_under(rule).filter(|&secs| secs > warn_secs),
            loading_grace_secs: rule.loading_grace_secs.unwrap_or(self.loading_grace_secs),
            cancel_blips: rule.cancel_blips.unwrap_or(self.cancel_blips),
            blip_pct: self.blip_pct,
            cancel_hung: rule.cancel_hung.unwrap_or(self.cancel_hung),
            warn_unused_gpus: rule.warn_unused_gpus.unwrap_or(self.warn_unused_gpus),
            dry_run: self.dry_run || rule.dry_run,
            max_snooze_secs: rule.max_snooze_secs.unwrap_or(self.max_snooze_secs),
            max_signal_secs: self.max_signal_secs,
        })
    }

    pub(crate) fn add_rule(&mut self, rule: Rule) -> Result<(), Cause> {
        let is_in = |least, secs: Option<u64>| {
            secs.is_none_or(|secs| (least..=Self::MAX_SECS).contains(&secs))
        };
        rule.lists().into_iter().flatten().try_for_each(|names| check_names(names))?;
        if self.rules.len() == MAX_RULES {
            Err(Cause::TooManyRules(MAX_RULES))
        } else if rule.lists().iter().all(|list| list.is_none()) {
            Err(Cause::RuleForNobody)
        } else if !is_in(1, rule.warn_secs) || !is_in(1, rule.cancel_secs) {
            Err(Cause::OutOfRange { min: 1, max: Self::MAX_SECS })
        } else if !is_in(0, rule.loading_grace_secs) || !is_in(0, rule.max_snooze_secs) {
            Err(Cause::OutOfRange { min: 0, max: Self::MAX_SECS })
        } else {
            self.rules.push(rule);
            Ok(())
        }
    }
}

impl Rule {
    fn lists(&self) -> [&Option<Vec<String>>; 4] {
        [&self.users, &self.accounts, &self.partitions, &self.qos]
    }

    fn matches(&self, job: &Subject) -> bool {
        let mut lists = self.lists().into_iter().zip(job.names());
        lists.all(|(list, name)| list.as_ref().is_none_or(|list| has(list, name)))
    }
}

impl<'a> Subject<'a> {
    /// A name that is unknown is in no list.
    pub fn of(user: &'a str, [account, partition, qos]: [&'a Option<String>; 3]) -> Self {
        let name = |name: &'a Option<String>| name.as_deref().unwrap_or_default();
        Self { user, account: name(account), partition: name(partition), qos: name(qos) }
    }

    fn names(&self) -> [&str; 4] {
        [self.user, self.account, self.partition, self.qos]
    }
}

/// A list such as `["ann, bob"]` or `["ann*"]` would name nobody.
pub(crate) fn check_names(names: &[String]) -> Result<(), Cause> {
    let odd = names.iter().find(|name| name.trim().contains([',', ';', ' ', '*']));
    odd.map_or(Ok(()), |name| Err(Cause::NotOneName(name.clone())))
}

/// Slurm keeps accounts and QOS in lower case, however they were typed.
fn has(list: &[String], name: &str) -> bool {
    list.iter().any(|listed| listed.trim().eq_ignore_ascii_case(name))
}

impl Terms {
    /// Gives the terms of a heterogeneous job, which are no stricter than any component's.
    pub fn gentler(self, other: Self) -> Self {
        Self {
            warn_secs: self.warn_secs.max(other.warn_secs),
            cancel_secs: self.cancel_secs.zip(other.cancel_secs).map(|(a, b)| a.max(b)),
            loading_grace_secs: self.loading_grace_secs.max(other.loading_grace_secs),
            cancel_blips: self.cancel_blips && other.cancel_blips,
            blip_pct: self.blip_pct,
            cancel_hung: self.cancel_hung && other.cancel_hung,
            warn_unused_gpus: self.warn_unused_gpus && other.warn_unused_gpus,
            dry_run: self.dry_run || other.dry_run,
            max_snooze_secs: self.max_snooze_secs.max(other.max_snooze_secs),
            max_signal_secs: self.max_signal_secs,
        }
    }
}
