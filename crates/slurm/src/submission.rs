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
    // A title and a rule come first.
    let script = String::from_utf8_lossy(&output).splitn(3, '\n').nth(2).map(str::to_owned);
    Ok(script.filter(|script| script.starts_with("#!")))
}

/// slurmctld has the script until it forgets the job.
pub fn queued_script(mut scontrol: Command, job: &Job, limit: Duration) -> Result<String, Error> {
    scontrol.args(["--local", "write", "batch_script", &job.id.to_string(), "-"]);
    Ok(String::from_utf8_lossy(&child::run(&mut scontrol, &[], limit)?).into_owned())
}
