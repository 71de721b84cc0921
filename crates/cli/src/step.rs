//! `gpuacct show JOB.STEP`

use std::io::Write;

use gpuacct_advice::step_report;
use gpuacct_views::Judged;
use serde_json::json;

use crate::error::Error;
use crate::output;
use crate::selection::job_id;

/// Checks an id such as `123`, `123.0` or `123_4.batch`.
pub fn job_or_step_id(text: &str) -> Result<String, String> {
    let Some((job, step)) = text.split_once('.') else { return job_id(text) };
    if step.parse::<u32>().is_err() && !["batch", "interactive"].contains(&step) {
        return Err("a step's id is like 123.0 or 123.batch".to_owned());
    }
    job_id(job).map(|_| text.to_owned())
}

/// Prints the step of each of the job's attempts or tasks that has it.
pub fn print(
    jobs: &[Judged],
    step: &str,
    as_json: bool,
    out: &mut impl Write,
) -> Result<(), Error> {
    let found =
        || jobs.iter().filter_map(|job| Some((&job.run, job.run.record.gpuacct.steps.get(step)?)));
    if found().next().is_none() {
        let job = jobs.first().map(|job| job.run.id()).unwrap_or_default();
        return Err(Error::NoSuchStep { job, step: step.to_owned() });
    }
    if as_json {
        let each = found().map(|(run, figures)| {
            json!({"job": run.id(), "step": step, "working_pct": figures.working_pct(), "figures": figures})
        });
        return Ok(output::json(&each.collect::<Vec<_>>(), out)?);
    }
    let reports: Vec<_> = found().filter_map(|(run, _)| step_report(run, step)).collect();
    Ok(out.write_all(reports.join("\n").as_bytes())?)
}
