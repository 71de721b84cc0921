//! Reads Slurm's counts and lists of resources. Each gives `None` for a text that is no such value.

use gpuacct_record::Job;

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
pub fn sizes(list: &str) -> Option<Job> {
    let mut sizes = Job::default();
    let (mut all_gpus, mut typed_gpus, mut shards) = (None, 0_u64, 0);
    for entry in list.split(',').filter(|entry| !entry.is_empty()) {
        let (name, amount) = entry.split_once('=')?;
        let (name, amount) = (name.trim(), amount.trim());
        let (name, kind) = name.split_once(':').map_or((name, None), |(a, b)| (a, Some(b)));
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        match kind {
            _ if is("cpu") => sizes.cpus = count(amount),
            _ if is("billing") => sizes.billing = count(amount),
            _ if is("node") => sizes.nodes = count(amount),
            _ if is("mem") => sizes.mem_bytes = with_unit(amount).filter(|&bytes| bytes > 0),
            _ if is("gres/shard") || is("gres/mps") => shards = 1,
            _ if !is("gres/gpu") => {}
            None => all_gpus = Some(count(amount)?),
            Some(kind) => {
                typed_gpus = typed_gpus.saturating_add(count(amount)?);
                sizes.mixed_gpus.push((kind.to_owned(), count(amount)?));
            }
        }
    }
    // A site may track only some of its types.
    let untyped = all_gpus.unwrap_or(0).saturating_sub(typed_gpus);
    let types: Vec<_> = sizes.mixed_gpus.iter().map(|(name, _)| name.as_str()).collect();
    sizes.gpu_type = (!types.is_empty()).then(|| types.join("+"));
    if typed_gpus > 0 && untyped > 0 {
        sizes.mixed_gpus.push((String::new(), untyped));
    } else if sizes.mixed_gpus.len() == 1 {
        sizes.mixed_gpus = Vec::new();
    }
    // A node's shards count as one GPU, as they do in the record.
    let shared_gpus = shards * sizes.nodes.unwrap_or(1);
    if shards > 0 && all_gpus.unwrap_or(typed_gpus) == 0 {
        sizes.gpu_type = Some(Job::SHARDS.to_owned());
    }
    Some(Job { gpus: Some(all_gpus.unwrap_or(typed_gpus).max(shared_gpus)), ..sizes })
}
