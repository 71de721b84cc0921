//! Reads the ids, counts, durations and lists of resources in a row. Each gives `None` for a text
//! that is no such value.

use gpuacct_record::{Job, JobId, parse_duration};

/// Reads the first number of an id such as `7`, `7_2`, `7_[3-9]`, `7+1` or `7.batch`.
pub fn leading_id(text: &str) -> Option<JobId> {
    let (number, rest) = text.split_at(text.find(['_', '+', '.']).unwrap_or(text.len()));
    number.parse().ok().map(JobId).filter(|_| !rest.contains([' ', '\n', 'E']))
}

pub fn elapsed(text: &str) -> Option<Option<u64>> {
    if text.eq_ignore_ascii_case("INVALID") { Some(None) } else { parse_duration(text).map(Some) }
}

/// Writes the minutes of TimelimitRaw as Timelimit has them. Both have the same words, such as
/// `UNLIMITED`.
pub fn time_limit(raw: &str) -> String {
    match count(raw).map(|minutes| (minutes / 1440, minutes / 60 % 24, minutes % 60)) {
        Some((0, hours, minutes)) => format!("{hours:02}:{minutes:02}:00"),
        Some((days, hours, minutes)) => format!("{days}-{hours:02}:{minutes:02}:00"),
        None => raw.to_owned(),
    }
}

/// Without `--noconvert`, sacct writes 1024 as 1K, and 1536 as 1.50K.
pub fn count(text: &str) -> Option<u64> {
    let plain = || text.strip_suffix(".0").or(text.strip_suffix(".00"))?.parse().ok();
    text.parse().ok().or_else(plain).or_else(|| with_unit(text))
}

fn with_unit(text: &str) -> Option<u64> {
    let power = "KMGTP".find(text.chars().next_back()?.to_ascii_uppercase())? as i32 + 1;
    let number = text[..text.len() - 1].parse::<f64>().ok()? * 1024_f64.powi(power);
    (0.0..u64::MAX as f64).contains(&number).then_some(number.round() as u64)
}

/// Gives a job with the sizes in a list such as `cpu=8,gres/gpu=2,gres/gpu:h100=2,mem=64G,node=1`.
pub fn tres(list: &str) -> Option<Job> {
    let mut sizes = Job::default();
    let (mut all_gpus, mut typed_gpus, mut shards) = (None, 0_u64, 0);
    for entry in list.split(',').filter(|entry| !entry.is_empty()) {
        let (name, amount) = entry.split_once('=')?;
        let (name, amount) = (name.trim(), amount.trim());
        let (name, kind) = name.split_once(':').map_or((name, None), |(a, b)| (a, Some(b)));
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        match kind {
            _ if is("cpu") => sizes.cpus = count(amount),
            _ if is("node") => sizes.nodes = count(amount),
            _ if is("mem") => sizes.mem_bytes = with_unit(amount).filter(|&bytes| bytes > 0),
            _ if is("gres/shard") || is("gres/mps") => shards = 1,
            _ if !is("gres/gpu") => {}
            None => all_gpus = Some(count(amount)?),
            Some(kind) => {
                typed_gpus = typed_gpus.saturating_add(count(amount)?);
                sizes.gpu_type = Some(kind.to_owned());
            }
        }
    }
    // A node's shards count as one GPU, as they do in the record.
    let shared_gpus = shards * sizes.nodes.unwrap_or(1);
    if shards > 0 && all_gpus.unwrap_or(typed_gpus) == 0 {
        sizes.gpu_type = Some(Job::SHARDS.to_owned());
    }
    Some(Job { gpus: Some(all_gpus.unwrap_or(typed_gpus).max(shared_gpus)), ..sizes })
}
