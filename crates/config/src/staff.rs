//! What the commands for staff need to know of the site.

use std::path::PathBuf;

use crate::Template;

const SUBJECT: &str = "Your jobs left {hours} GPU-hours unused {period}";
const TEXT: &str = "\
Hello {user},

{summary}
Other jobs could have had those GPUs, and yours start sooner when they ask for less.

{jobs}

For a job's whole report, run: gpuacct show {worst_job}
";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Staff {
    /// How many GPUs the cluster has. If this is unset, sinfo is asked.
    pub capacity_gpus: Option<u64>,
    pub grants_file: Option<PathBuf>,
    /// The year, month and day from which use counts against a GrpTRESMins.
    pub grants_since: Option<(i16, i8, i8)>,
    pub digest: DigestSettings,
    pub priority: PrioritySettings,
}

/// Who gets a note about wasted GPU time, and what it says.
#[derive(Clone, Debug, PartialEq)]
pub struct DigestSettings {
    /// If this is unset, it is the least share that `advice.efficient_pct` doesn't call efficient.
    pub min_wasted_pct: Option<u64>,
    pub exclude_users: Vec<String>,
    pub exclude_accounts: Vec<String>,
    pub exclude_partitions: Vec<String>,
    pub exclude_qos: Vec<String>,
    pub copy_coordinators: bool,
    pub subject: Template,
    pub text: Template,
}

impl Default for DigestSettings {
    fn default() -> Self {
        Self {
            min_wasted_pct: None,
            exclude_users: Vec::new(),
            exclude_accounts: Vec::new(),
            exclude_partitions: Vec::new(),
            exclude_qos: Vec::new(),
            copy_coordinators: false,
            subject: Template(SUBJECT.to_owned()),
            text: Template(TEXT.to_owned()),
        }
    }
}

/// Who is moved to a lower QOS, and when they are moved back.
#[derive(Clone, Debug, PartialEq)]
pub struct PrioritySettings {
    pub qos: Option<String>,
    pub weeks: u64,
    pub min_wasted_pct: u64,
    pub min_wasted_hours: u64,
    pub back_wasted_pct: u64,
    pub count_waiting: bool,
    /// Whether the lower QOS becomes the only one, and not just the default.
    pub strict: bool,
    pub exclude_users: Vec<String>,
    pub exclude_accounts: Vec<String>,
}

impl Default for PrioritySettings {
    fn default() -> Self {
        Self {
            qos: None,
            weeks: 3,
            min_wasted_pct: 75,
            min_wasted_hours: 50,
            back_wasted_pct: 50,
            count_waiting: false,
            strict: false,
            exclude_users: Vec::new(),
            exclude_accounts: Vec::new(),
        }
    }
}
