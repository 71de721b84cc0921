//! A job's rows in slurmdbd, and which of them is one attempt's.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use gpuacct_record::units::sum_known;
use gpuacct_record::{ArrayTask, Grant, JobId, parse_duration};
use serde::{Deserialize, Serialize};

use crate::{Error, Installation, child, hostlist};

const FIELDS: &str = "JobIDRaw,JobID,UID,Start,End,State,NNodes,NodeList,ConsumedEnergyRaw,AdminComment,AllocTRES,Suspended,SubmitLine";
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
    /// This is unknown where Slurm's accounting counts none for the job.
    pub gpus: Option<u64>,
    pub suspended_secs: u64,
    /// The command that submitted the job. It is the user's text.
    pub submit_line: String,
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
    rows_of_all(slurm, &[job], limit)
}

/// Asks for several jobs' rows in one call.
pub fn rows_of_all(
    slurm: &Installation,
    jobs: &[JobId],
    limit: Duration,
) -> Result<Vec<Row>, Error> {
    let ids: Vec<_> = jobs.iter().map(JobId::to_string).collect();
    let delimiter = unguessable_delimiter();
    let mut command = slurm.command("sacct");
    command.args(["--local", "--duplicates", "--allocations", "--noheader", "--noconvert"]);
    command.args(["--parsable", "--delimiter", &delimiter, "--format", FIELDS]);
    command.args(["--jobs", &ids.join(",")]);
    let output = child::run(&mut command, &[], limit)?;
    parse_rows(&String::from_utf8_lossy(&output), &delimiter, FIELDS.split(',').count())
}

/// sacct escapes nothing, but no field can hold a delimiter that nobody could guess.
pub(crate) fn unguessable_delimiter() -> String {
    format!("<{:016x}>", RandomState::new().hash_one(0))
}

/// Reads rows that have the fields up to AdminComment. Every field ends in the delimiter.
pub fn parse(output: &str, delimiter: &str) -> Result<Vec<Row>, Error> {
    parse_rows(output, delimiter, 10)
}

fn parse_rows(output: &str, delimiter: &str, width: usize) -> Result<Vec<Row>, Error> {
    let fields: Vec<_> = output.split(delimiter).collect();
    let rows = fields.chunks_exact(width);
    let whole = matches!(rows.remainder(), [rest] if rest.trim().is_empty());
    let rows: Option<Vec<_>> = rows.map(parse_row).collect();
    rows.filter(|_| whole).ok_or_else(|| Error::Output {
        program: "sacct",
        what: format!("rows that are not {FIELDS}"),
    })
}

/// Counts the whole GPUs in a list such as `cpu=8,gres/gpu=2,gres/gpu:h100=2`.
pub(crate) fn gpus_in(tres: &str) -> Option<u64> {
    let sum = |is_wanted: fn(&str) -> bool| {
        let entries = tres.split(',').filter_map(|entry| entry.split_once('='));
        let counts =
            entries.filter(|(name, _)| is_wanted(name)).map(|(_, count)| count.parse().ok());
        sum_known(counts).filter(|&count| count > 0)
    };
    sum(|name| name == "gres/gpu").or_else(|| sum(|name| name.starts_with("gres/gpu:")))
}

fn parse_row(fields: &[&str]) -> Option<Row> {
    let (&[raw_id, id, uid, start, end, state, nodes, node_list, joules, comment], more) =
        fields.split_first_chunk()?;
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
        gpus: more.first().and_then(|tres| gpus_in(tres)),
        suspended_secs: more.get(1).and_then(|time| parse_duration(time)).unwrap_or_default(),
        submit_line: more.get(2).copied().unwrap_or_default().to_owned(),
    })
}

impl Attempt {
    /// The attempt's last row, which is the one that sacct shows.
    pub fn find<'a>(&self, rows: &'a [Row]) -> Option<&'a Row> {
        self.sizes(rows)?.pop()
    }

    /// Adds up what the attempt was given in each of its sizes. That is unknown until it has ended.
    pub fn grant(&self, rows: &[Row]) -> Option<Grant> {
        let sizes = self.sizes(rows)?;
        let mut grant = Grant { resized: sizes.len() > 1, gpu_secs: Some(0), ..Grant::default() };
        let mut last_end = None;
        for row in sizes {
            // On Slurm 22.05 all rows of a resized job have the first one's start.
            let held_secs = row.end?.saturating_sub(row.start.max(last_end)?).max(0) as u64;
            let secs = held_secs.saturating_sub(row.suspended_secs);
            last_end = row.end;
            (grant.nodes, grant.gpus) = (grant.nodes.max(row.nodes), grant.gpus.max(row.gpus));
            let more = row.gpus.map(|gpus| gpus.saturating_mul(secs));
            grant.gpu_secs = grant.gpu_secs.zip(more).map(|(sum, more)| sum.saturating_add(more));
            grant.secs += secs;
            grant.suspended_secs += held_secs - secs;
        }
        Some(grant)
    }

    /// Lists the rows of the attempts before this one. Another job that had the id was submitted
    /// with another line, or else is much the same job.
    pub fn earlier<'a>(&self, rows: &'a [Row]) -> Vec<&'a Row> {
        let Some(first) = self.sizes(rows).and_then(|sizes| sizes.first().copied()) else {
            return Vec::new();
        };
        let is_same_job = |row: &&Row| {
            (row.job, row.uid, &row.submit_line) == (first.job, first.uid, &first.submit_line)
        };
        let ran_before = |row: &&Row| row.start.is_some() && row.start < first.start;
        rows.iter().filter(is_same_job).filter(ran_before).collect()
    }

    /// Lists the attempt's rows, one for each size that it had.
    fn sizes<'a>(&self, rows: &'a [Row]) -> Option<Vec<&'a Row>> {
        let mut rows: Vec<_> = (rows.iter())
            .filter(|row| row.job == self.job && row.uid == self.uid && row.start.is_some())
            .collect();
        rows.sort_by_key(|row| (row.start, !row.resized, row.end));
        let on_node = |row: &&Row| hostlist::contains(&row.node_list, &self.node);
        let exact = |row: &&Row| row.start == self.start && on_node(row);
        let begun = |row: &&Row| row.start <= Some(self.epilog + CLOCK_SLACK_SECS) && on_node(row);
        let first = rows.iter().position(exact).or_else(|| match self.prolog {
            Some(prolog) => (rows.iter()).position(|row| {
                begun(row) && row.end.is_none_or(|end| prolog <= end + CLOCK_SLACK_SECS)
            }),
            None => rows.iter().rposition(begun),
        })?;
        let last = first + rows[first..].iter().position(|row| !row.resized)?;
        let earliest =
            rows[..first].iter().rposition(|row| !row.resized).map_or(0, |other| other + 1);
        Some(rows[earliest..=last].to_vec())
    }
}
