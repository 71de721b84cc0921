//! Finds the GPU model of a job that has no record, from its nodes.

use std::collections::BTreeMap;

use gpuacct_record::{Job, Run};
use gpuacct_slurm::hostlist::{self, MAX_HOSTS};
use gpuacct_slurm::sinfo::GpuNode;
use serde::{Deserialize, Serialize};

/// For each cluster, the model of each node. It is empty for a node that has several.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeModels(BTreeMap<String, BTreeMap<String, String>>);

impl NodeModels {
    /// Takes the types of Slurm's Gres, where it names any.
    pub fn add_nodes(&mut self, cluster: &str, nodes: &[GpuNode]) {
        for node in nodes {
            node.types
                .keys()
                .filter(|name| !name.is_empty())
                .for_each(|name| self.add(cluster, &node.name, name));
        }
    }

    pub fn add_record(&mut self, Run { job, record, .. }: &Run) {
        for (node, gpu) in record.gpuacct.each_gpu() {
            gpu.model.iter().for_each(|model| self.add(&job.cluster, &node.name, model));
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        for (cluster, nodes) in &other.0 {
            nodes.iter().for_each(|(node, model)| self.add(cluster, node, model));
        }
    }

    fn add(&mut self, cluster: &str, node: &str, model: &str) {
        match self.0.get_mut(cluster).and_then(|nodes| nodes.get_mut(node)) {
            Some(known) if known != model => known.clear(),
            Some(_) => {}
            None => {
                let nodes = self.0.entry(cluster.to_owned()).or_default();
                nodes
                    .extend((nodes.len() < MAX_HOSTS).then(|| (node.to_owned(), model.to_owned())));
            }
        }
    }

    pub fn of_node(&self, cluster: &str, node: &str) -> Option<&str> {
        self.0.get(cluster)?.get(node).map(String::as_str).filter(|model| !model.is_empty())
    }

    /// Gives the model if all the job's nodes are known to have just that one.
    pub fn of_job(&self, job: &Job) -> Option<String> {
        let nodes = hostlist::of(job).ok()?;
        let first = self.of_node(&job.cluster, nodes.first()?)?;
        nodes
            .iter()
            .all(|node| self.of_node(&job.cluster, node) == Some(first))
            .then(|| first.to_owned())
    }
}

/// Whether the job had GPUs, and neither Slurm's list nor a record names them.
pub fn lacks_its_model(run: &Run) -> bool {
    let mut gpus = run.record.gpuacct.each_gpu();
    run.may_have_gpus() && run.job.gpu_type.is_none() && gpus.all(|(_, gpu)| gpu.model.is_none())
}
