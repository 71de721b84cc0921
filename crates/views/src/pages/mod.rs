//! Self-contained web pages. Rust gives the figures as JSON, and the scripts in `assets` draw them.

mod html;
mod job;
mod site;
mod statement;

pub use html::{STYLE, marked_as_anonymized, script};
pub use job::{slice_view, view as job_view, zone_at};
use serde_json::Value;
pub use site::SitePage;
pub use statement::statement_page;

use crate::Judged;

/// Makes one page for the attempts or components of a job.
pub fn job_page(
    jobs: &[Judged],
    config: &gpuacct_config::Config,
    zone: &jiff::tz::TimeZone,
) -> String {
    let views = jobs.iter().map(|job| job::view(job, config, zone)).collect();
    html::page("showJobs", &Value::Array(views), &[])
}
