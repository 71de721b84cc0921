//! A job's figures in the form that jobstats' `JS1:` records have.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::percent;
use crate::{Node, Record};

/// The figures of more nodes would not fit into Slurm's column.
pub const MAX_NODES: u32 = 800;

/// A job's figures as jobstats' readers want them. They crash on a null, so the unknown is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Js1 {
    pub nodes: BTreeMap<String, Js1Node>,
    pub total_time: u64,
    pub gpus: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Js1Node {
    cpus: Option<u64>,
    total_time: Option<f64>,
    total_memory: Option<u64>,
    used_memory: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    gpu_total_memory: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    gpu_used_memory: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    gpu_utilization: BTreeMap<String, f64>,
}

impl Js1 {
    /// Makes the figures of a job whose nodes' own are not at hand.
    pub fn without_nodes(record: &Record) -> Self {
        let details = &record.gpuacct;
        Self {
            nodes: BTreeMap::new(),
            total_time: details.start.zip(details.end).map_or(0, |(from, to)| to.abs_diff(from)),
            gpus: details.gpus.unwrap_or_default(),
        }
    }
}

impl Js1Node {
    pub(crate) fn new(node: &Node, wall_ms: u64) -> Self {
        let host = node.host.clone().unwrap_or_default();
        let mut this = Self {
            cpus: host.cores,
            total_time: host.cpu_ms.map(|ms| ms as f64 / 1000.0),
            total_memory: host.limit_bytes,
            used_memory: host.peak_bytes,
            ..Self::default()
        };
        for gpu in &node.per_gpu {
            // reportseff shows 0 % for a GPU that is listed without its utilisation.
            let Some(busy_ms) = gpu.busy_ms else { continue };
            let measured_ms = gpu.measured_ms.unwrap_or(wall_ms).max(1);
            let per_mille = percent(busy_ms.saturating_mul(10), measured_ms).unwrap_or_default();
            // MIG instances share their GPU's minor number.
            let mut key = gpu.minor.unwrap_or(gpu.index).to_string();
            if this.gpu_utilization.contains_key(&key) {
                key = format!("{key}.{}", this.gpu_utilization.len());
            }
            this.gpu_total_memory.extend(gpu.total_bytes.map(|bytes| (key.clone(), bytes)));
            this.gpu_used_memory.extend(gpu.peak_bytes.map(|bytes| (key.clone(), bytes)));
            this.gpu_utilization.insert(key, per_mille.min(1000) as f64 / 10.0);
        }
        this
    }
}
