//! Finds out whether Slurm shows everybody's jobs to everybody. This needs root.
//!
//! From Slurm 26.05 on, no command shows slurmdbd's PrivateData. So sacct is run as a user who has
//! no rights, to see whether it shows somebody else's job.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::JobId;

use crate::{Error, Installation, conf};

/// This is the id of the user `nobody` and of that user's group.
const STRANGER: u32 = 65534;
/// A job to test with is looked for among those that run, and then further back.
const PERIODS: [&str; 3] = ["--state=RUNNING", "--starttime=now-1days", "--starttime=now-30days"];

/// Tests with a job of that user, which slurmdbd must have. Gives `None` if that job can't tell.
pub fn is_public(
    slurm: &Installation,
    (job, uid): (JobId, u32),
    limit: Duration,
) -> Result<Option<bool>, Error> {
    if slurm_conf_hides_jobs(slurm) {
        return Ok(Some(false));
    }
    if uid == STRANGER {
        return Ok(None);
    }
    let mut command = sacct(slurm, &format!("--jobs={job}"));
    // The standard library also drops root's other groups.
    command.uid(STRANGER).gid(STRANGER).current_dir("/");
    Ok(Some(first_of_others(&child::run(&mut command, &[], limit)?).is_some()))
}

/// Tests with any recent job. Gives `None` if there is none.
pub fn are_jobs_public(slurm: &Installation, limit: Duration) -> Result<Option<bool>, Error> {
    if slurm_conf_hides_jobs(slurm) {
        return Ok(Some(false));
    }
    for period in PERIODS {
        if let Some(job) = first_of_others(&child::run(&mut sacct(slurm, period), &[], limit)?) {
            return is_public(slurm, job, limit);
        }
    }
    Ok(None)
}

/// This is slurmctld's own setting, and costs no call.
pub fn slurm_conf_hides_jobs(slurm: &Installation) -> bool {
    let path = slurm.conf.clone().or_else(|| conf::find_slurm_conf(&slurm.prefix));
    let lines = path.and_then(|path| conf::read_slurm_conf(&path).ok()).unwrap_or_default();
    // Slurm looks for these letters anywhere in the value.
    let hidden = conf::setting(&lines, "PrivateData").unwrap_or_default().to_lowercase();
    hidden.contains("job") || hidden.contains("all")
}

fn sacct(slurm: &Installation, filter: &str) -> Command {
    let mut command = slurm.command("sacct");
    command.args(["--local", "--allusers", "--allocations", "--noheader", "--parsable2"]);
    command.args(["--format=JobIDRaw,UID", filter]);
    command
}

fn first_of_others(listing: &[u8]) -> Option<(JobId, u32)> {
    let job = |line: &str| {
        let (id, uid) = line.split_once('|')?;
        Some((JobId(id.parse().ok()?), uid.parse().ok().filter(|&uid| uid != STRANGER)?))
    };
    String::from_utf8_lossy(listing).lines().find_map(job)
}
