//! What Slurm says about a job. It heads the report and is not part of the record.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Countdown, State};

/// This allows for a node's clock, and is less than Slurm waits before it starts a requeued job
/// again.
pub const CLOCK_SLACK_SECS: i64 = 3;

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

impl ArrayTask {
    /// Reads an id such as `7_3`.
    pub fn named(id: &str) -> Option<Self> {
        let (array, task) = id.split_once('_')?;
        Some(Self { array: JobId(array.parse().ok()?), task: task.parse().ok()? })
    }
}

impl fmt::Display for ArrayTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.array, self.task)
    }
}

/// One attempt of a job, as sacct, squeue or scontrol has it. Each fills in what it knows.
///
/// Times are epoch seconds. The name is the user's text.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub id: JobId,
    pub array_task: Option<ArrayTask>,
    /// The id as Slurm prints it, such as `123_4`, `123_[5-9]` or `123+1`.
    pub printed_id: Option<String>,
    /// For a component of a heterogeneous job: the first component, which may be this one.
    pub leader: Option<JobId>,
    pub restarts: Option<u32>,
    pub cluster: String,
    pub name: Option<String>,
    pub user: String,
    pub uid: Option<u32>,
    pub account: Option<String>,
    /// The accounts whose figures include its own account's, the nearest first.
    #[serde(skip)]
    pub accounts_above: Vec<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub state: Option<State>,
    pub submit: Option<i64>,
    pub eligible: Option<i64>,
    pub start: Option<i64>,
    pub end: Option<i64>,
    /// The time for which it has run, which leaves out any suspension.
    pub elapsed_secs: Option<u64>,
    pub suspended_secs: Option<u64>,
    /// The limit as Slurm prints it, such as `1-00:00:00` or `UNLIMITED`.
    pub time_limit: Option<String>,
    pub nodes: Option<u64>,
    pub node_list: Option<String>,
    /// Where its script runs, if it has one.
    pub batch_host: Option<String>,
    /// It is 0 where Slurm shows no GPU for the job, and unknown where it names some and counts none.
    pub gpus: Option<u64>,
    /// Several types are joined with `+`.
    pub gpu_type: Option<String>,
    /// How many it has of each type, if it has several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mixed_gpus: Vec<(String, u64)>,
    /// How many a job asked for that has not got any.
    pub asked_gpus: Option<u64>,
    /// What Slurm bills for each second of it.
    pub billing: Option<u64>,
    /// The usage factor of its QOS.
    pub usage_factor: Option<f64>,
    pub cpus: Option<u64>,
    pub mem_bytes: Option<u64>,
    pub joules: Option<u64>,
    /// Why it waits, in Slurm's words.
    pub reason: Option<String>,
    /// What a waiting job depends on, as squeue prints it.
    #[serde(skip)]
    pub dependency: Option<Box<str>>,
    /// The nodes that a waiting job has named, or else those that the scheduler plans for it.
    #[serde(skip)]
    pub wanted_nodes: Option<Box<str>>,
    pub priority: Option<u64>,
    pub expected_start: Option<i64>,
    /// This is never sent or saved with the job. It is not UTF-8 if another writer made it so.
    #[serde(skip)]
    pub admin_comment: Vec<u8>,
    /// This is the user's text, and is never sent or saved with the job.
    #[serde(skip)]
    pub comment: Vec<u8>,
    /// The command that submitted the job. It may hold secrets, and is never sent or saved.
    #[serde(skip)]
    pub submit_line: String,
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
    /// The node list of a job that never ran.
    pub const NO_NODES: &str = "None assigned";
    /// The GPU type of a job that has shards or MPS shares, and no whole GPU.
    pub const SHARDS: &str = "shard";

    pub fn is(&self, state: State) -> bool {
        self.state == Some(state)
    }

    pub fn holds_nodes(&self) -> bool {
        self.state.as_ref().is_some_and(State::holds_nodes)
    }

    pub fn state_name(&self) -> Option<String> {
        self.state.as_ref().map(State::to_string)
    }

    pub fn has_shards(&self) -> bool {
        self.gpu_type.as_deref() == Some(Self::SHARDS)
    }

    /// Gives the id by which people know the job.
    pub fn shown_id(&self) -> String {
        self.printed_id.clone().unwrap_or_else(|| self.label())
    }

    /// Says which component of a heterogeneous job it is, as in `123+1`.
    pub fn component(&self) -> Option<u32> {
        self.printed_id.as_ref()?.split_once('+')?.1.parse().ok()
    }

    /// Whether it is a component of the same attempt as that one. Slurm starts them one by one.
    pub fn ran_with(&self, first: &Self) -> bool {
        const MOST_APART_SECS: u64 = 60;
        let apart = self.start.zip(first.start).map_or(0, |(own, other)| own.abs_diff(other));
        self.component().is_some()
            && self.whole_id() == first.whole_id()
            && self.cluster == first.cluster
            && apart <= MOST_APART_SECS
    }

    /// Gives the id that names the job with all its tasks or components.
    pub fn whole_id(&self) -> String {
        self.shown_id().split(['_', '+']).next().unwrap_or_default().to_owned()
    }

    /// Whether that id names this job, or its array, or its heterogeneous job. A waiting task shares
    /// a row such as `7_[3-9]` with others.
    pub fn is_named(&self, id: &str) -> bool {
        let own = self.shown_id();
        let may_be_waiting_task =
            id.split_once('_').is_some_and(|(array, _)| own.starts_with(&format!("{array}_[")));
        own == id || self.whole_id() == id || self.id.to_string() == id || may_be_waiting_task
    }

    pub fn admin_text(&self) -> Cow<'_, str> {
        // Checking first is several times faster on the text that nearly every comment is.
        let text = str::from_utf8(&self.admin_comment);
        text.map_or_else(|_| String::from_utf8_lossy(&self.admin_comment), Cow::from)
    }

    /// It may be that of an earlier attempt.
    pub fn any_countdown(&self) -> Option<Countdown> {
        Countdown::read(str::from_utf8(&self.admin_comment).ok()?)
    }

    pub fn countdown(&self) -> Option<Countdown> {
        self.any_countdown().filter(|countdown| Some(countdown.restarts) == self.restarts)
    }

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
