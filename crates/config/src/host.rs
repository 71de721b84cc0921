//! What gpuacct measures of a node besides its GPUs.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use serde::Deserialize;

use crate::advice::{MAX_PATTERNS, check_name};
use crate::error::Cause;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostSettings {
    /// They are off by default, because they take counters away from users' own profilers.
    pub perf_counters: bool,
    pub off: BTreeSet<HostSource>,
    /// Regular expressions, by the name that a job gets if one of its processes matches.
    pub applications: BTreeMap<String, String>,
}

/// The sources that a site can turn off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostSource {
    Lustre,
    Nfs,
    Gpfs,
    Power,
    Ipmi,
    Software,
}

impl HostSettings {
    pub fn allows(&self, source: HostSource) -> bool {
        !self.off.contains(&source)
    }

    pub(crate) fn add_application(&mut self, name: &str, regex: String) -> Result<(), Cause> {
        check_name(name)?;
        if self.applications.len() == MAX_PATTERNS {
            return Err(Cause::TooManyPatterns(MAX_PATTERNS));
        }
        Regex::new(&regex)?;
        self.applications.insert(name.to_owned(), regex);
        Ok(())
    }
}
