//! A job's script and the command that submitted it. Both may hold secrets.

use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::Job;

use crate::Error;
use crate::listing::at_epoch;

/// Slurm uses ids again, so each question also names the job's owner and its time.
fn about(mut sacct: Command, job: &Job, id: &str) -> Command {
    sacct.args([format!("--jobs={id}"), format!("--user={}", job.user)]);
    sacct.args(job.submit.map(|submit| format!("--starttime={}", at_epoch(submit - 1))));
    sacct.args(job.end.map(|end| format!("--endtime={}", at_epoch(end + 1))));
    sacct
}

pub fn submit_line(
    sacct: Command,
    job: &Job,
    id: &str,
    limit: Duration,
) -> Result<Option<String>, Error> {
    let delimiter = crate::sacct::unguessable_delimiter();
    let mut sacct = about(sacct, job, id);
    sacct.args(["--allocations", "--noheader", "--parsable", "--delimiter", &delimiter]);
    let output = child::run(sacct.arg("--format=SubmitLine"), &[], limit)?;
    let output = String::from_utf8_lossy(&output);
    Ok(output
        .split_once(&delimiter)
        .map(|(line, _)| line.to_owned())
        .filter(|line| !line.is_empty()))
}

/// slurmdbd has scripts only under `AccountingStoreFlags=job_script`.
pub fn stored_script(
    sacct: Command,
    job: &Job,
    id: &str,
    limit: Duration,
) -> Result<Option<String>, Error> {
    let output = child::run(about(sacct, job, id).arg("--batch-script"), &[], limit)?;
    Ok(first_script(&String::from_utf8_lossy(&output)))
}

/// Each script follows a title and a rule. An array's id gives it once for each row of the array.
fn first_script(output: &str) -> Option<String> {
    let rule = format!("\n{}\n", "-".repeat(80));
    let (title, scripts) = output.split_once(&rule)?;
    let next_title = format!("{}_", title.split_once('_').map_or(title, |(array, _)| array));
    let is_title = |&(at, _): &(usize, &str)| {
        scripts[at..].find('\n').is_some_and(|end| scripts[at + end..].starts_with(&rule))
    };
    let end = scripts.match_indices(&next_title).find(is_title).map_or(scripts.len(), |(at, _)| at);
    scripts.starts_with("#!").then(|| scripts[..end].to_owned())
}

/// slurmctld has the script until it forgets the job.
pub fn queued_script(mut scontrol: Command, job: &Job, limit: Duration) -> Result<String, Error> {
    scontrol.args(["--local", "write", "batch_script", &job.id.to_string(), "-"]);
    Ok(String::from_utf8_lossy(&child::run(&mut scontrol, &[], limit)?).into_owned())
}
