//! The line that salloc ends with on a terminal. The plugin runs this as the user.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_advice::one_line;
use gpuacct_config::Destination;
use gpuacct_record::{Job, JobId, Run, comment};
use gpuacct_slurm::{Installation, sacct};

use crate::error::Error;
use crate::site::Site;

/// The user's prompt is held up for this long at most. The record normally comes well before.
const LIMIT: Duration = Duration::from_millis(800);
const PAUSE: Duration = Duration::from_millis(60);

pub fn run(id: u32, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let config = &site.config;
    if !config.enabled || config.trial || config.report_destination == Destination::None {
        return Ok(());
    }
    let slurm = Installation::find(
        config.slurm_prefix.as_deref(),
        std::env::var_os("SLURM_CONF").map(Into::into),
    );
    let deadline = Instant::now() + LIMIT;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        let Ok(mut rows) = sacct::rows(&slurm, &[JobId(id)], left) else { break };
        let Some(row) = rows.pop() else {
            thread::sleep(PAUSE);
            continue;
        };
        if row.gpus.is_none() || row.submit_line.contains("gpuacct:report=off") {
            return Ok(());
        }
        if let Ok(Some(record)) = comment::read(&row.admin_text()) {
            let job = Job { id: JobId(id), ..Job::default() };
            let line = one_line(&Run::of_record(job, record), None);
            return Ok(line.map_or(Ok(()), |line| writeln!(out, "{line}"))?);
        }
        thread::sleep(PAUSE);
    }
    Ok(writeln!(
        out,
        "gpuacct: the job's figures are not in yet. To see them, run `gpuacct show {id}`."
    )?)
}
