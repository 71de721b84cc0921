//! A job's rows in slurmdbd. There is one for each attempt, each size of a resized job, and each
//! reuse of the id.

use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::units::sum_known;
use gpuacct_record::{ArrayTask, Job, JobId, State, parse_duration};

use crate::{Error, Installation};

const FIELDS: &str = "JobIDRaw,JobID,UID,Start,End,State,NNodes,NodeList,ConsumedEnergyRaw,AdminComment,AllocTRES,Suspended,SubmitLine";
/// Asks for several jobs' rows in one call.
pub fn rows(slurm: &Installation, jobs: &[JobId], limit: Duration) -> Result<Vec<Job>, Error> {
    let ids: Vec<_> = jobs.iter().map(JobId::to_string).collect();
    let delimiter = unguessable_delimiter();
    let mut command = slurm.command("sacct");
    command.args(["--local", "--duplicates", "--allocations", "--noheader", "--noconvert"]);
    command.args(["--parsable", "--delimiter", &delimiter, "--format", FIELDS]);
    command.args(["--jobs", &ids.join(",")]);
    let output = child::run(&mut command, &[], limit)?;
    parse(&String::from_utf8_lossy(&output), &delimiter)
}

/// sacct escapes nothing, but no field can hold a delimiter that nobody could guess.
pub(crate) fn unguessable_delimiter() -> String {
    format!("<{:016x}>", gpuacct_os::random())
}

/// Every field ends in the delimiter.
pub fn parse(output: &str, delimiter: &str) -> Result<Vec<Job>, Error> {
    let fields: Vec<_> = output.split(delimiter).collect();
    let rows = fields.chunks_exact(FIELDS.split(',').count());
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

fn parse_row(fields: &[&str]) -> Option<Job> {
    let &[
        raw_id,
        id,
        uid,
        start,
        end,
        state,
        nodes,
        node_list,
        joules,
        comment,
        tres,
        suspended,
        submit_line,
    ] = fields
    else {
        return None;
    };
    Some(Job {
        id: JobId(raw_id.trim().parse().ok()?),
        array_task: ArrayTask::named(id),
        printed_id: id.contains('+').then(|| id.to_owned()),
        uid: Some(uid.parse().ok()?),
        start: start.parse().ok(),
        end: end.parse().ok(),
        state: State::read(state),
        nodes: nodes.parse().ok(),
        node_list: Some(node_list.to_owned()),
        // Slurm's marks for "no value" are near 2^64.
        joules: joules.parse().ok().filter(|&joules: &u64| joules < 1 << 62),
        admin_comment: comment.into(),
        gpus: gpus_in(tres),
        suspended_secs: parse_duration(suspended),
        submit_line: submit_line.to_owned(),
        ..Job::default()
    })
}
