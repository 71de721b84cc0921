//! What Slurm says about a job. It heads the report and is not part of the record.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Slurm's raw job id. Each array task and each heterogeneous component has its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId(pub u32);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayTask {
    pub array: JobId,
    pub task: u32,
}

impl fmt::Display for ArrayTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.array, self.task)
    }
}

/// Times are epoch seconds. The name is the user's text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub id: JobId,
    pub array_task: Option<ArrayTask>,
    pub cluster: String,
    pub name: Option<String>,
    pub user: String,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub submit: Option<i64>,
    pub eligible: Option<i64>,
    pub start: Option<i64>,
    pub end: Option<i64>,
    /// The limit as Slurm prints it, such as `1-00:00:00` or `UNLIMITED`.
    pub time_limit: Option<String>,
}

/// Turns Slurm's `[DAYS-][HH:]MM:SS[.fraction]` into seconds.
pub fn parse_duration(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let secs = match clock.split('.').next()?.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, secs] => number(hours)? * 3600 + number(minutes)? * 60 + number(secs)?,
        [minutes, secs] => number(minutes)? * 60 + number(secs)?,
        _ => return None,
    };
    Some(number(days)? * 86_400 + secs)
}

impl Job {
    pub fn time_limit_secs(&self) -> Option<u64> {
        // This is what the backfill scheduler writes for a job that has no limit.
        const YEAR_SECS: u64 = 365 * 86_400;
        parse_duration(self.time_limit.as_deref()?).filter(|&secs| secs != YEAR_SECS)
    }

    /// Gives the id that names this job alone. An array's raw id would also match its other tasks.
    pub fn label(&self) -> String {
        match self.array_task {
            Some(task) => task.to_string(),
            None => self.id.to_string(),
        }
    }
}

/// The names of patterns that a job's script matches, each with its first line numbers.
pub type ScriptLines = BTreeMap<String, Vec<u32>>;
