//! Reads the records that jobstats itself wrote.

use serde_json::Value;

use crate::units::sum_known;
use crate::{Gpu, Host, Method, Node, NodeUsage, Reason, Record, Run, Status, Tally};

/// jobstats counts the memory that the driver reserves. A GPU that held more than this had a
/// process on it.
const IDLE_GPU_BYTES: u64 = 3 << 29;
/// No host has a longer name.
const MAX_NAME_BYTES: usize = 255;
/// A node of 8 GPUs can have 56 MIG instances.
const MAX_GPUS_OF_A_NODE: usize = 256;
const GPU_LISTS: [&str; 3] = ["gpu_utilization", "gpu_used_memory", "gpu_total_memory"];

/// A node or a GPU takes far more room in a record than in this JSON.
pub(crate) fn is_too_large(js1: &Value) -> bool {
    let Some(nodes) = js1["nodes"].as_object() else { return false };
    let lists = nodes.values().flat_map(|node| GPU_LISTS.map(|list| node[list].as_object()));
    nodes.keys().any(|name| name.len() > MAX_NAME_BYTES)
        || lists.flatten().any(|list| list.len() > MAX_GPUS_OF_A_NODE)
}

/// Turns jobstats' own figures into a record. In real records any key may be missing, null or of
/// another type.
pub(crate) fn to_record(js1: &Value, run: &Run) -> Option<Record> {
    let nodes = js1["nodes"].as_object().filter(|nodes| !nodes.is_empty())?;
    let wall_ms = (scaled(&js1["total_time"], 1000.0))
        .or(run.elapsed_secs().map(|secs| secs.saturating_mul(1000)))?;
    let had_gpus = js1["gpus"] == true || scaled(&js1["gpus"], 1.0).max(run.job.gpus) > Some(0);
    let (mut names, mut peaks) = (Vec::new(), Vec::new());
    let span_ms = Some((0, i64::try_from(wall_ms).ok()?));
    let tally = |(position, (host, figures)): (u32, (&String, &Value))| {
        let node = node(host, figures, wall_ms, had_gpus);
        names.push(node.name.clone());
        peaks.push(sum_known(node.per_gpu.iter().map(|gpu| gpu.peak_bytes)));
        Tally::of_node(position, NodeUsage { node, span_ms, ..NodeUsage::default() })
    };
    // Each merge drops detail, so merging one by one keeps a large job small.
    let all = (0..).zip(nodes).map(tally).reduce(|all, next| Tally::merge_all([all, next]));
    let mut record = Tally::merge_all(all).whole_record(&names);
    // jobstats knows of no processes, so an idle GPU may still have held memory.
    if matches!(record.gpuacct.status, Status::Used | Status::Unused) {
        (record.maxmem, record.summem) = (peaks.iter().copied().max()?, sum_known(peaks));
    }
    record.expect_nodes(run.job.nodes.unwrap_or_default());
    let details = &mut record.gpuacct;
    (details.start, details.end) = (run.job.start, run.job.end);
    if let Some(gpus) = run.job.gpus.filter(|&gpus| gpus > details.gpus.unwrap_or_default()) {
        details.measuredsecs = details.measuredsecs.or(details.allocsecs);
        (details.gpus, details.allocsecs) = (Some(gpus), Some(gpus.saturating_mul(wall_ms) / 1000));
        details.reasons.entry(Reason::NoUtilization).or_insert(1);
        details.complete = false;
    }
    if !details.complete && details.status == Status::Unused {
        (details.status, details.used_gpus) = (Status::Unknown, None);
        record = Record { gpuacct: record.gpuacct, ..Record::default() };
    }
    Some(record)
}

fn node(host: &str, figures: &Value, wall_ms: u64, had_gpus: bool) -> Node {
    let lists = GPU_LISTS.iter().filter_map(|list| figures[list].as_object());
    let mut minors: Vec<&String> = lists.flat_map(|list| list.keys()).collect();
    minors.sort();
    minors.dedup();
    let gpu = |minor: &String| {
        let pct = number(&figures["gpu_utilization"][minor]).filter(|&pct| pct <= 100.0);
        let peak_bytes = scaled(&figures["gpu_used_memory"][minor], 1.0);
        Gpu {
            index: minor
                .split('.')
                .next()
                .and_then(|number| number.parse().ok())
                .unwrap_or_default(),
            used: pct.map(|pct| pct > 0.0 || peak_bytes > Some(IDLE_GPU_BYTES)),
            method: pct.map(|_| Method::Sampling),
            busy_ms: pct.map(|pct| (pct / 100.0 * wall_ms as f64).round() as u64),
            peak_bytes,
            total_bytes: scaled(&figures["gpu_total_memory"][minor], 1.0),
            ..Gpu::default()
        }
    };
    let per_gpu: Vec<_> = minors.into_iter().map(gpu).collect();
    let is_untold = per_gpu.is_empty() && had_gpus;
    let is_blind = is_untold || per_gpu.iter().any(|gpu| gpu.used.is_none());
    let is_address = host.parse::<std::net::IpAddr>().is_ok();
    Node {
        name: host.split('.').next().filter(|_| !is_address).unwrap_or(host).to_owned(),
        gpus: (!is_untold).then_some(per_gpu.len() as u64),
        reasons: is_blind.then_some(Reason::NoUtilization).into_iter().collect(),
        host: Some(Host {
            cpu_ms: scaled(&figures["total_time"], 1000.0),
            cores: scaled(&figures["cpus"], 1.0),
            peak_bytes: scaled(&figures["used_memory"], 1.0),
            limit_bytes: scaled(&figures["total_memory"], 1.0),
            ..Host::default()
        }),
        per_gpu,
        ..Node::default()
    }
}

/// The marks for "no value" are far over this bound, so they are dropped.
fn number(value: &Value) -> Option<f64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (0.0..1e15).contains(&number).then_some(number)
}

fn scaled(value: &Value, factor: f64) -> Option<u64> {
    Some((number(value)? * factor).round() as u64)
}
