//! The limits of a snooze.

use gpuacct_config::{Config, Idle, Subject};
use gpuacct_record::Job;
use gpuacct_report::idle::wishes;

/// Reads a snooze's length as a user typed it.
pub fn secs(text: &str) -> Result<u64, &'static str> {
    let secs = wishes::parse_secs(text).ok_or("write it as 2h, 90m, 1h30m or 02:00:00")?;
    if secs <= Idle::MAX_SECS { Ok(secs) } else { Err("no site allows more than 30 days") }
}

/// Gives the longest snooze that the site allows the job. There is none without a policy for it.
pub fn cap_secs(job: &Job, qos: &Option<String>, config: &Config) -> Option<u64> {
    let subject = Subject::of(&job.user, [&job.account, &job.partition, qos]);
    Some(config.idle.terms_for(&subject)?.max_snooze_secs)
}
