//! The site's relay and mailer. Both are optional.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct RelaySettings {
    /// These are Slurm's names for the nodes.
    pub hosts: Vec<String>,
    /// Whether records go through the relay first.
    pub records: bool,
    pub report_secs: u64,
    pub reports_per_sec: u64,
}

impl Default for RelaySettings {
    fn default() -> Self {
        Self { hosts: Vec::new(), records: true, report_secs: 30, reports_per_sec: 60 }
    }
}

impl RelaySettings {
    pub fn takes_records(&self) -> bool {
        self.records && !self.hosts.is_empty()
    }

    /// Says how often each node reports, in a cluster with so many GPU nodes.
    pub fn period(&self, nodes: u64) -> Duration {
        Duration::from_secs(self.report_secs.max(nodes.div_ceil(self.reports_per_sec)))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mail {
    /// Without this program, no mail is sent.
    pub sendmail: Option<PathBuf>,
    pub domain: Option<String>,
    pub sender: Option<String>,
}

/// Whether it is a user's name or a mail address, which no mailer takes for an option, a file or a
/// program.
pub fn is_address(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@+".contains(&byte))
        && text.starts_with(|first| !matches!(first, '.' | '-'))
}
