//! Questions to slurmctld. A job normally costs it one, `describe`.
//!
//! squeue would cost two requests. scontrol escapes nothing, so a name can forge the fields after it:
//! use the answer only for the user's own report, and never to find the job's row.

use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::{ArrayTask, Job, JobId, Request};
use serde::{Deserialize, Serialize};

use crate::{Complaint, Error, HookEnv, Installation, conf, gres, partition, request, sacct};

const LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub job: Job,
    /// Where the batch script runs. srun and salloc jobs, and later heterogeneous components, have none.
    pub batch_host: Option<String>,
    /// The job's whole GPUs, where Slurm's accounting counts them.
    pub gpus: Option<u64>,
    /// For a job with shards or MPS shares: how much of a GPU they come to on each node, in
    /// thousandths.
    pub gpu_permille: Option<u64>,
    pub request: Option<Request>,
    /// What srun or salloc was told to run, without its arguments.
    pub program: Option<String>,
}

impl Description {
    /// A checkpoint may lack the request of a heterogeneous job, and of no other.
    pub fn is_heterogeneous(&self) -> bool {
        self.request.as_ref().is_none_or(|request| request.component.is_some())
    }
}

/// Gives `None` when slurmctld no longer knows the job.
pub fn describe(slurm: &Installation, env: &HookEnv) -> Result<Option<Description>, Error> {
    let mut command = slurm.command("scontrol");
    command.args(["--local", "show", "job", &env.job.to_string()]);
    let mut description = ask(&mut command)?.map(|output| parse(&output, env)).transpose()?;
    let request = description.as_mut().and_then(|known| known.request.as_mut());
    if let Some((request, name)) = request.zip(env.partition.as_ref()) {
        request.limits = partition::limits(&conf::of_job(env), name, &env.node);
    }
    Ok(description)
}

fn ask(command: &mut Command) -> Result<Option<String>, Error> {
    match child::run(command, &[], LIMIT).map_err(Error::from) {
        Ok(output) => Ok(Some(String::from_utf8_lossy(&output).into_owned())),
        Err(error) if error.complaint() == Some(Complaint::UnknownJob) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Picks the job from among its array's tasks or its fellow components.
pub fn parse(output: &str, env: &HookEnv) -> Result<Description, Error> {
    let parts = || {
        let heading = format!("JobId={} ", env.job);
        let own = match output.strip_prefix(&heading) {
            Some(own) => own,
            None => output.split_once(&format!("\n\n{heading}"))?.1,
        };
        let (ids, own) = own.split_once("JobName=")?;
        let after_name = ["\n   UserId=", "\n   SLUID=", "\n   HetJobIdSet="];
        let name_end = after_name.iter().filter_map(|key| own.find(key)).min()?;
        let (name, fields) = own.split_at(name_end);
        Some((ids, name, fields.split("\n\nJobId=").next()?))
    };
    let (ids, name, fields) = parts().ok_or_else(|| Error::Output {
        program: "scontrol",
        what: format!("no entry for job {}", env.job),
    })?;
    let time = |key| value(fields, key)?.parse().ok();
    let array_task = || {
        Some(ArrayTask {
            array: JobId(value(ids, "ArrayJobId=")?.parse().ok()?),
            task: value(ids, "ArrayTaskId=")?.parse().ok()?,
        })
    };
    let component = value(ids, "HetJobOffset=").and_then(|offset| offset.parse().ok());
    let has_script =
        value(fields, "BatchFlag=").is_some_and(|flag| flag != "0") && component <= Some(0);
    Ok(Description {
        job: Job {
            array_task: array_task(),
            name: Some(name.to_owned()),
            submit: time("SubmitTime="),
            eligible: time("EligibleTime="),
            start: time("StartTime="),
            time_limit: value(fields, "TimeLimit=").map(str::to_owned),
            ..env.to_job()
        },
        batch_host: (value(fields, "BatchHost=").filter(|_| has_script)).map(str::to_owned),
        // Slurm 22.05 calls the first of these TRES.
        gpus: value(fields, "AllocTRES=").or(value(fields, "TRES=")).and_then(sacct::gpus_in),
        gpu_permille: value(fields, "TresPerNode=").and_then(|list| gpu_permille(list, env)),
        program: (value(fields, "Command=").filter(|&program| program != "(null)"))
            .filter(|_| value(fields, "BatchFlag=") == Some("0"))
            .map(str::to_owned),
        request: Some(Request { component, ..request::of_fields(|key| value(fields, key)) }),
    })
}

/// Reads a list such as `gres/shard:2`. Slurm 22.05 writes `gres:shard:2`, and a count of 1 may be
/// left out.
fn gpu_permille(per_node: &str, env: &HookEnv) -> Option<u64> {
    per_node.split(',').find_map(|entry| {
        let words: Vec<_> = entry.split([':', '/', '=']).collect();
        let kind = ["shard", "mps"].into_iter().find(|kind| words.contains(kind))?;
        let count: u64 = words.last()?.parse().unwrap_or(1);
        let slurm_conf = conf::of_job(env);
        let on_node = |name| gres::declared_count(&slurm_conf, &env.node, name);
        count.saturating_mul(1000 * on_node("gpu")).checked_div(on_node(kind))
    })
}

/// Whether slurmctld still holds the attempt that ended at that time. While it does, it may send
/// the attempt's end to slurmdbd again.
pub fn remembers(slurm: &Installation, job: JobId, end: i64) -> Result<bool, Error> {
    let mut command = slurm.command("squeue");
    command.args(["--local", "--all", "--noheader", "--states=all", "--format=%A %e"]);
    let output = ask(command.arg(format!("--jobs={job}")))?.unwrap_or_default();
    Ok(output.lines().any(|line| line == format!("{job} {end}")))
}

pub fn cluster_name(mut scontrol: Command) -> Result<String, Error> {
    let shown = ask(scontrol.args(["show", "config"]))?.unwrap_or_default();
    let name = shown.lines().find_map(|line| line.strip_prefix("ClusterName")?.split_once("= "));
    let missing = || Error::Output { program: "scontrol", what: "no ClusterName".to_owned() };
    name.map(|(_, name)| name.trim().to_lowercase()).ok_or_else(missing)
}

/// Fails if no slurmctld answers.
pub fn ping(slurm: &Installation) -> Result<(), Error> {
    Ok(child::run(slurm.command("scontrol").args(["--local", "ping"]), &[], LIMIT).map(drop)?)
}

/// Says when the job's attempt began, if it has its nodes now. No text of the user's is in squeue's
/// answer.
pub fn running_since(slurm: &Installation, job: JobId) -> Result<Option<i64>, Error> {
    let mut command = slurm.command("squeue");
    command.args([
        "--local",
        "--all",
        "--noheader",
        "--states=R,S,ST,CF,CG,RS,SI",
        "--format=%A %S",
    ]);
    let output = ask(command.arg(format!("--jobs={job}")))?.unwrap_or_default();
    let start =
        |line: &str| line.strip_prefix(&format!("{job} ")).map(|secs| secs.parse().unwrap_or(0));
    Ok(output.lines().find_map(start))
}

fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_whitespace().find_map(|word| word.strip_prefix(key))
}
