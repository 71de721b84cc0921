//! The jobs that slurmctld knows now, as squeue lists them.
//!
//! Each field ends in a delimiter that nobody could guess, so no name or comment can forge another.
//! Unlike scontrol's answer, this one is safe to act on.

use std::process::Command;
use std::time::Duration;

use gpuacct_record::{ArrayTask, Countdown, Job, JobId, parse_duration};

use crate::{Complaint, Error, child, sacct};

const FIELDS: [&str; 26] = [
    "JobID",
    "JobArrayID",
    "HetJobID",
    "State",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "TimeUsed",
    "TimeLimit",
    "RestartCnt",
    "Cluster",
    "UserID",
    "UserName",
    "Account",
    "Partition",
    "QOS",
    "NodeList",
    "NumNodes",
    "NumCPUs",
    "BatchFlag",
    "BatchHost",
    "tres-alloc",
    "tres-per-node",
    "admin_comment",
    "Name",
    "Comment",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queued {
    pub job: Job,
    /// The id as squeue prints it, such as `123`, `123_4` or `123+1`.
    pub id: String,
    /// For a component of a heterogeneous job: the first component, which may be this one.
    pub leader: Option<JobId>,
    pub state: String,
    /// The time for which it has run, which leaves out any suspension.
    pub used_secs: Option<u64>,
    pub restarts: Option<u32>,
    pub uid: u32,
    pub qos: Option<String>,
    pub node_list: String,
    pub nodes: Option<u64>,
    pub cpus: Option<u64>,
    /// Where its script runs, if it has one.
    pub batch_host: Option<String>,
    /// Its whole GPUs, where Slurm's accounting counts them.
    pub gpus: Option<u64>,
    /// Slurm shows that it has GPUs or shares of them.
    pub names_gpus: bool,
    pub admin_comment: Vec<u8>,
    /// This is the user's text.
    pub comment: Vec<u8>,
}

impl Queued {
    pub fn is_running(&self) -> bool {
        self.state == "RUNNING"
    }

    /// It may be that of an earlier attempt.
    pub fn any_countdown(&self) -> Option<Countdown> {
        Countdown::read(str::from_utf8(&self.admin_comment).ok()?)
    }

    pub fn countdown(&self) -> Option<Countdown> {
        self.any_countdown().filter(|countdown| Some(countdown.restarts) == self.restarts)
    }

    pub fn holds_nodes(&self) -> bool {
        matches!(
            self.state.as_str(),
            "RUNNING" | "SUSPENDED" | "STOPPED" | "CONFIGURING" | "SIGNALING"
        )
    }

    /// squeue works the time used out from this host's clock, so that clock cancels out here.
    pub fn suspended_secs(&self, now_secs: i64) -> Option<u64> {
        let since_start = now_secs.saturating_sub(self.job.start?);
        Some(since_start.saturating_sub_unsigned(self.used_secs?).max(0) as u64)
    }
}

/// A job in any state. One that waits has no start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Known {
    pub queued: Queued,
    /// Why it waits, in Slurm's words.
    pub reason: String,
    pub priority: Option<u64>,
    pub expected_start: Option<i64>,
}

/// Lists the jobs that are running, suspended or stopped. `choice` has more options for squeue.
pub fn list(squeue: Command, choice: &[String], limit: Duration) -> Result<Vec<Queued>, Error> {
    let (output, delimiter) = ask(squeue, &FIELDS, "R,S,ST", choice, limit)?;
    parse(&output, &delimiter)
}

/// Also lists the jobs that wait, and those that have just ended.
pub fn list_all(squeue: Command, choice: &[String], limit: Duration) -> Result<Vec<Known>, Error> {
    let fields = [&["Reason", "PriorityLong", "EndTime"], &FIELDS[..]].concat();
    let (output, delimiter) = ask(squeue, &fields, "all", choice, limit)?;
    rows(&output, &delimiter, |[reason, priority, end, rest @ ..]: &[_; FIELDS.len() + 3]| {
        let [reason, priority, end] =
            [reason, priority, end].map(|field| String::from_utf8_lossy(field).trim().to_owned());
        let mut queued = parse_row(rest)?;
        let waits = queued.state == "PENDING";
        let expected_start = queued.job.start.take_if(|_| queued.node_list.is_empty() || waits);
        queued.job.end = end.parse().ok().filter(|_| !waits && !queued.holds_nodes());
        let expected_start = expected_start.filter(|_| waits);
        Some(Known { queued, reason, priority: priority.parse().ok(), expected_start })
    })
}

/// Gives the output, and the delimiter in it.
fn ask(
    mut squeue: Command,
    fields: &[&str],
    states: &str,
    choice: &[String],
    limit: Duration,
) -> Result<(Vec<u8>, String), Error> {
    let delimiter = sacct::unguessable_delimiter();
    let format: Vec<_> = fields.iter().map(|field| format!("{field}:{delimiter}")).collect();
    forget_defaults(&mut squeue, "SQUEUE_");
    squeue.env("SLURM_TIME_FORMAT", "%s");
    squeue.args(["--local", "--all", "--noheader", &format!("--states={states}")]);
    match child::run(squeue.args(["--Format", &format.join(",")]).args(choice), &[], limit) {
        Err(error) if error.complaint() == Some(Complaint::UnknownJob) => {
            Ok((Vec::new(), delimiter))
        }
        output => Ok((output?, delimiter)),
    }
}

/// Users set such variables to narrow down what a command shows them.
pub(crate) fn forget_defaults(command: &mut Command, prefix: &str) {
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
            command.env_remove(name);
        }
    }
}

fn parse(output: &[u8], delimiter: &str) -> Result<Vec<Queued>, Error> {
    rows(output, delimiter, parse_row)
}

fn rows<T, const WIDTH: usize>(
    output: &[u8],
    delimiter: &str,
    parse_row: impl Fn(&[&[u8]; WIDTH]) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let mut start = 0;
    let field = |end| &output[std::mem::replace(&mut start, end + delimiter.len())..end];
    let fields: Vec<_> = memchr::memmem::find_iter(output, delimiter).map(field).collect();
    let (rows, rest) = fields.as_chunks();
    let is_whole = rest.is_empty() && output[start..].trim_ascii().is_empty();
    let jobs: Option<Vec<_>> = rows.iter().map(parse_row).collect();
    let unexpected =
        || Error::Output { program: "squeue", what: "rows of another shape".to_owned() };
    jobs.filter(|_| is_whole).ok_or_else(unexpected)
}

fn parse_row(fields: &[&[u8]; FIELDS.len()]) -> Option<Queued> {
    let texts = fields.map(String::from_utf8_lossy);
    let get = |name: &str| {
        let text = texts[FIELDS.iter().position(|field| *field == name)?].trim();
        (!matches!(text, "" | "(null)" | "N/A" | "n/a")).then_some(text)
    };
    let bytes = |name: &str| {
        let field = fields[FIELDS.iter().position(|field| *field == name)?];
        Some(if field == b"(null)" { Vec::new() } else { field.to_vec() })
    };
    let text = |name| get(name).map(str::to_owned);
    let time = |name| get(name)?.parse().ok();
    let count = |name| get(name)?.parse::<u64>().ok();
    let small = |name| get(name)?.parse::<u32>().ok();
    let (id, raw_id, leader) = (text("JobArrayID")?, JobId(small("JobID")?), small("HetJobID"));
    // An array's waiting tasks share a row such as `7_[3-9]`.
    let array_task = match id.split_once('_').filter(|(_, tasks)| !tasks.starts_with('[')) {
        Some((array, task)) => {
            Some(ArrayTask { array: JobId(array.parse().ok()?), task: task.parse().ok()? })
        }
        None => None,
    };
    let has_script = count("BatchFlag") > Some(0) && leader.is_none_or(|first| first == raw_id.0);
    let names_gpus = |name| {
        let mut words = get(name).unwrap_or_default().split([',', ':', '/', '=']);
        words.any(|word| matches!(word, "gpu" | "shard" | "mps"))
    };
    Some(Queued {
        job: Job {
            id: raw_id,
            array_task,
            cluster: text("Cluster").unwrap_or_default(),
            name: text("Name"),
            user: text("UserName")?,
            account: text("Account"),
            partition: text("Partition"),
            submit: time("SubmitTime"),
            eligible: time("EligibleTime"),
            start: time("StartTime"),
            end: None,
            time_limit: text("TimeLimit"),
        },
        id,
        leader: leader.map(JobId),
        state: text("State")?,
        used_secs: get("TimeUsed").and_then(parse_duration),
        restarts: small("RestartCnt"),
        uid: small("UserID")?,
        qos: text("QOS"),
        node_list: text("NodeList").unwrap_or_default(),
        nodes: count("NumNodes"),
        cpus: count("NumCPUs"),
        batch_host: text("BatchHost").filter(|_| has_script),
        gpus: get("tres-alloc").and_then(sacct::gpus_in),
        names_gpus: names_gpus("tres-alloc") || names_gpus("tres-per-node"),
        admin_comment: bytes("admin_comment")?,
        comment: bytes("Comment")?,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn row(name: &str, comment: &[u8]) -> Vec<u8> {
        let facts = "4|1_1|N/A|RUNNING|90|90|100|1-00:00:05|UNLIMITED|2|lab|1000|ann|phys|gpu|normal|n[1-2]|2|8|1|n2|cpu=8,gres/gpu=3|N/A|(null)|";
        [facts.replace('|', "<d>").as_bytes(), name.as_bytes(), b"<d>", comment, b"<d>\n"].concat()
    }

    #[test]
    fn a_suspension_shows_whatever_this_hosts_clock_says() {
        let job = parse(&row("a", b"(null)"), "<d>").unwrap().remove(0);
        assert_eq!((job.job.label(), job.gpus, job.comment.len()), ("1_1".to_owned(), Some(3), 0));
        assert_eq!([86_505, 86_565].map(|now| job.suspended_secs(now)), [Some(0), Some(60)]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_name_or_comment_changes_another_field(name in "[^<]{0,40}", comment in prop::collection::vec(0..=b';', 0..40)) {
            let plain = parse(&row("a", b""), "<d>").unwrap().remove(0);
            for mut job in parse(&row(&name, &comment).repeat(2), "<d>").unwrap() {
                prop_assert_eq!(std::mem::take(&mut job.comment), comment.clone());
                job.job.name = plain.job.name.clone();
                prop_assert_eq!(&job, &plain);
            }
        }

        #[test]
        fn an_answer_that_is_cut_short_is_refused(length in 1..row("a", b"b").len() - 1) {
            prop_assert!(parse(&row("a", b"b")[..length], "<d>").is_err());
        }
    }
}
