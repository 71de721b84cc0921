//! Decides whether a stored record may name what its job ran.
//!
//! slurmdbd copies each record into its transaction table, which every user may read. So names are
//! stored only where every user may see the job anyway.

use std::fs;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_os::{files, log, paths};
use gpuacct_protocol::Attempt;
use gpuacct_slurm::{Installation, privacy};

const LIMIT: Duration = Duration::from_secs(10);
/// One answer serves all the jobs that end on this node in this time.
const KEPT_FOR: Duration = Duration::from_secs(900);

/// slurmdbd must have the attempt's row.
pub fn may_be_stored(config: &Config, slurm: &Installation, attempt: &Attempt) -> bool {
    config.record_names.unwrap_or_else(|| {
        !privacy::slurm_conf_hides_jobs(slurm) && is_public(slurm, attempt).unwrap_or(false)
    })
}

fn is_public(slurm: &Installation, attempt: &Attempt) -> Option<bool> {
    // A relay or a node may serve several clusters.
    let (path, cluster) = (paths::in_run("jobs-are-public"), &attempt.cluster);
    let known = || {
        fs::metadata(&path).ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < KEPT_FOR)?;
        fs::read_to_string(&path).ok()?.strip_prefix(&format!("{cluster} "))?.parse().ok()
    };
    let ask = || {
        let asked = privacy::is_public(slurm, (attempt.job, attempt.uid), LIMIT);
        let doubt = "tell whether jobs are private, so its record has no names";
        let is_public = log::or_log(attempt.job, doubt, asked)??;
        // Without the file, the next job only asks again.
        let _ = files::replace(&path, format!("{cluster} {is_public}").as_bytes());
        Some(is_public)
    };
    known().or_else(ask)
}
