//! The jobs that the site keeps out of the notes.

use std::collections::BTreeSet;

use gpuacct_config::DigestSettings;

use crate::Judged;

const COLUMNS: [&str; 4] = ["User", "Account", "Partition", "QOS"];

pub struct Exclusions {
    /// There is a set for each column. Slurm keeps accounts and QOS in lower case, however they
    /// were typed.
    names: [BTreeSet<String>; COLUMNS.len()],
    is_seen: [bool; COLUMNS.len()],
}

impl Exclusions {
    pub fn of(settings: &DigestSettings) -> Self {
        let exact = |names: &[String]| names.iter().cloned().collect();
        let lower = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect();
        let names = [
            exact(&settings.exclude_users),
            lower(&settings.exclude_accounts),
            exact(&settings.exclude_partitions),
            lower(&settings.exclude_qos),
        ];
        Self { names, is_seen: Default::default() }
    }

    pub fn has_user(&self, name: &str) -> bool {
        self.names[0].contains(name)
    }

    pub fn leave_out(&mut self, job: &Judged) -> bool {
        let facts = &job.run.job;
        let values = [
            Some(&facts.user),
            facts.account.as_ref(),
            facts.partition.as_ref(),
            job.run.job.qos.as_ref(),
        ];
        for (is_seen, value) in self.is_seen.iter_mut().zip(values) {
            *is_seen |= value.is_some();
        }
        self.names
            .iter()
            .zip(values)
            .any(|(names, value)| value.is_some_and(|value| names.contains(value)))
    }

    pub fn missing_column(&self) -> Option<&'static str> {
        let is_missing = |&nth: &usize| !self.names[nth].is_empty() && !self.is_seen[nth];
        (0..COLUMNS.len()).find(is_missing).map(|nth| COLUMNS[nth])
    }
}
