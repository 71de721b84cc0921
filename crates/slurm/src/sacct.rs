//! A job's rows in slurmdbd, and which of them is one attempt's.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use gpuacct_record::{ArrayTask, JobId};
use serde::{Deserialize, Serialize};

use crate::{Error, Installation, child, hostlist};

const FIELDS: &str =
    "JobIDRaw,JobID,UID,Start,End,State,NNodes,NodeList,ConsumedEnergyRaw,AdminComment";
/// This allows for a node's clock, and is less than Slurm waits before it starts a requeued job
/// again.
pub const CLOCK_SLACK_SECS: i64 = 3;

/// Slurm keeps a row for each attempt, each size of a resized job, and each reuse of the id.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub job: JobId,
    pub array_task: Option<ArrayTask>,
    pub uid: u32,
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub resized: bool,
    /// The first word of the row's state, such as `CANCELLED`.
    pub state: String,
    pub nodes: u64,
    pub node_list: String,
    pub joules: Option<u64>,
    pub admin_comment: String,
}

/// One run of a job, as a node saw it. Times are epoch seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub cluster: String,
    pub job: JobId,
    pub uid: u32,
    pub node: String,
    /// The start by slurmctld's clock, if Slurm tells it.
    pub start: Option<i64>,
    /// This is unknown when the node saw only the epilog.
    pub prolog: Option<i64>,
    pub epilog: i64,
}

pub fn rows(slurm: &Installation, job: JobId, limit: Duration) -> Result<Vec<Row>, Error> {
    let delimiter = unguessable_delimiter();
    let mut command = slurm.command("sacct");
    command.args(["--local", "--duplicates", "--allocations", "--noheader", "--noconvert"]);
    command.args(["--parsable", "--delimiter", &delimiter, "--format", FIELDS]);
    command.args(["--jobs", &job.to_string()]);
    let output = child::run(&mut command, &[], limit)?;
    parse(&String::from_utf8_lossy(&output), &delimiter)
}

/// sacct escapes nothing, but no field can hold a delimiter that nobody could guess.
pub(crate) fn unguessable_delimiter() -> String {
    format!("<{:016x}>", RandomState::new().hash_one(0))
}

/// Every field, the last too, ends in the delimiter.
pub fn parse(output: &str, delimiter: &str) -> Result<Vec<Row>, Error> {
    let fields: Vec<_> = output.split(delimiter).collect();
    let (rows, rest) = fields.as_chunks();
    let rows: Option<Vec<_>> = rows.iter().map(parse_row).collect();
    let whole = rest.len() == 1 && rest[0].trim().is_empty();
    rows.filter(|_| whole).ok_or_else(|| Error::Output {
        program: "sacct",
        what: format!("rows that are not {FIELDS}"),
    })
}

fn parse_row(fields: &[&str; 10]) -> Option<Row> {
    let [raw_id, id, uid, start, end, state, nodes, node_list, joules, comment] = *fields;
    let array_task = id.split_once('_').and_then(|(array, task)| {
        Some(ArrayTask { array: JobId(array.parse().ok()?), task: task.parse().ok()? })
    });
    Some(Row {
        job: JobId(raw_id.trim().parse().ok()?),
        array_task,
        uid: uid.parse().ok()?,
        start: start.parse().ok(),
        end: end.parse().ok(),
        resized: state == "RESIZING",
        state: state.split(' ').next().unwrap_or_default().to_owned(),
        nodes: nodes.parse().unwrap_or_default(),
        node_list: node_list.to_owned(),
        // Slurm's marks for "no value" are near 2^64.
        joules: joules.parse().ok().filter(|&joules: &u64| joules < 1 << 62),
        admin_comment: comment.to_owned(),
    })
}

impl Attempt {
    /// The attempt's last row, which is the one that sacct shows.
    pub fn find<'a>(&self, rows: &'a [Row]) -> Option<&'a Row> {
        let mut rows: Vec<_> = (rows.iter())
            .filter(|row| row.job == self.job && row.uid == self.uid && row.start.is_some())
            .collect();
        rows.sort_by_key(|row| (row.start, !row.resized));
        let on_node = |row: &&Row| hostlist::contains(&row.node_list, &self.node);
        let exact = |row: &&Row| row.start == self.start && on_node(row);
        let begun = |row: &&Row| row.start <= Some(self.epilog + CLOCK_SLACK_SECS) && on_node(row);
        let first = rows.iter().position(exact).or_else(|| match self.prolog {
            Some(prolog) => (rows.iter()).position(|row| {
                begun(row) && row.end.is_none_or(|end| prolog <= end + CLOCK_SLACK_SECS)
            }),
            None => rows.iter().rposition(begun),
        })?;
        rows[first..].iter().copied().find(|row| !row.resized)
    }
}
