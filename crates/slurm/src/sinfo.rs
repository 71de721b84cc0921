//! A cluster's GPUs, as sinfo has them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use serde::{Deserialize, Serialize};

use crate::queue::forget_defaults;
use crate::{Error, hostlist};

/// Counts the GPUs of every node that the caller may see, whatever its state.
pub fn count_gpus(mut sinfo: Command, clusters: &[String], limit: Duration) -> Result<u64, Error> {
    sinfo.args(["--all", "--Node", "--format=%N|%G"]).env_remove("SINFO_PARTITION");
    sinfo.args((!clusters.is_empty()).then(|| format!("--clusters={}", clusters.join(","))));
    Ok(gpus_listed(&String::from_utf8_lossy(&child::run(&mut sinfo, &[], limit)?)))
}

/// A node has a line for each of its partitions, and each cluster has a header of its own.
fn gpus_listed(listing: &str) -> u64 {
    let (mut nodes, mut gpus) = (HashSet::new(), 0_u64);
    for (node, gres) in listing.lines().filter_map(|line| line.split_once('|')) {
        if node == "NODELIST" {
            nodes.clear();
        } else if nodes.insert(node) {
            gpus = gpus.saturating_add(gpus_of_node(gres));
        }
    }
    gpus
}

/// Reads a list such as `gpu:h100:4(S:0,2),shard:32`.
fn gpus_of_node(gres: &str) -> u64 {
    let count = |entry: &str| match entry.split('(').next()?.trim() {
        "gpu" => Some(1),
        entry => Some(entry.strip_prefix("gpu:")?.rsplit(':').next()?.parse().unwrap_or(1)),
    };
    gres.split(',').filter_map(count).fold(0, u64::saturating_add)
}

/// A node that has GPUs. MIG instances count as GPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuNode {
    pub name: String,
    /// Slurm's word for it, such as `mixed` or `drained*`.
    pub state: String,
    pub gpus: u64,
    /// How many of them jobs have whole.
    pub allocated: u64,
    /// The places of those in Slurm's list. Slurm 22.05 may not tell them.
    pub allocated_places: BTreeSet<u64>,
    /// At most so many more are held through shards or MPS.
    #[serde(default)]
    pub shared: u64,
    /// The places of those, if Slurm tells them.
    #[serde(default)]
    pub shared_places: BTreeSet<u64>,
    /// Its GPUs by Slurm's name for their type, which may be empty.
    pub types: BTreeMap<String, u64>,
    pub partitions: Vec<String>,
    /// Why it is out of service.
    pub reason: Option<String>,
}

impl GpuNode {
    pub fn gpus_in_jobs(&self) -> u64 {
        (self.allocated + self.shared).min(self.gpus)
    }

    /// Such a node starts no job.
    pub fn is_out_of_service(&self) -> bool {
        const STATES: [&str; 7] = ["down", "drain", "fail", "inval", "maint", "unk", "future"];
        STATES.iter().any(|start| self.state.starts_with(start)) || self.state.ends_with('*')
    }
}

/// Lists the nodes in the order of their names.
pub fn gpu_nodes(mut sinfo: Command, limit: Duration) -> Result<Vec<GpuNode>, Error> {
    forget_defaults(&mut sinfo, "SINFO_");
    sinfo.args(["--local", "--all", "--Node", "--noheader"]);
    sinfo.arg("--Format=NodeList:|,StateLong:|,Gres:|,GresUsed:|,PartitionName:|,Reason:|");
    Ok(nodes_listed(&String::from_utf8_lossy(&child::run(&mut sinfo, &[], limit)?)))
}

fn nodes_listed(listing: &str) -> Vec<GpuNode> {
    let node = |line: &str| {
        let fields: Vec<_> = line.strip_suffix('|')?.splitn(6, '|').collect();
        let [name, state, gres, used, partition, reason] = fields[..] else {
            return None;
        };
        // A count may be followed by a list in brackets, which has commas of its own.
        let used = used.replace("(null)", "");
        let entries = || used.split_inclusive(')').map(|entry| entry.trim_start_matches(','));
        let places = |entry: &str| {
            let list = entry.strip_prefix("gpu:")?.split_once("(IDX:")?.1.strip_suffix(')')?;
            hostlist::expand(&format!("[{list}]")).ok()
        };
        let places = entries().filter_map(places).flatten().filter_map(|place| place.parse().ok());
        let (shared, shared_places) = shared_gpus(&used, gpus_of_node(gres));
        let node = GpuNode {
            name: name.to_owned(),
            state: state.to_owned(),
            gpus: gpus_of_node(gres),
            allocated: gpus_of_node(&used),
            allocated_places: places.collect(),
            shared,
            shared_places,
            types: gpus_by_type(gres),
            partitions: vec![partition.to_owned()],
            reason: (reason != "none").then(|| reason.to_owned()),
        };
        (node.gpus > 0).then_some(node)
    };
    let mut nodes = BTreeMap::<_, GpuNode>::new();
    for node in listing.lines().filter_map(node) {
        let entry = nodes.entry((node.name.len(), node.name.clone()));
        entry.and_modify(|known| known.partitions.extend(node.partitions.clone())).or_insert(node);
    }
    nodes.into_values().collect()
}

/// Reads entries such as `shard:a100:2(0/4,2/4)`, which has a pair for each GPU of that type. Slurm 22.05
/// has no pairs, and each shard may then be on a GPU of its own. A node runs MPS on one GPU at a time.
fn shared_gpus(used: &str, gpus: u64) -> (u64, BTreeSet<u64>) {
    let (mut count, mut places) = (0_u64, BTreeSet::new());
    for kind in ["shard:", "mps:"] {
        for entry in used.split(kind).skip(1) {
            let head = entry.split([',', '(']).next().unwrap_or_default();
            let list = entry[head.len()..].strip_prefix('(').and_then(|rest| rest.split_once(')'));
            let pairs: Vec<_> = list
                .iter()
                .flat_map(|(list, _)| list.split(','))
                .filter_map(|pair| pair.trim().split_once('/')?.0.parse::<u64>().ok())
                .collect();
            let taken: Vec<_> =
                (0..).zip(&pairs).filter(|(_, used)| **used > 0).map(|(place, _)| place).collect();
            let units =
                head.rsplit(':').next().and_then(|units| units.parse().ok()).unwrap_or(0_u64);
            let most = if kind == "mps:" { units.min(1) } else { units };
            count = count.saturating_add(if taken.is_empty() { most } else { taken.len() as u64 });
            places.extend(taken.into_iter().filter(|_| pairs.len() as u64 == gpus));
        }
    }
    (count.min(gpus), places)
}

fn gpus_by_type(gres: &str) -> BTreeMap<String, u64> {
    let mut types = BTreeMap::new();
    for entry in gres.split(',').filter(|entry| gpus_of_node(entry) > 0) {
        let words: Vec<_> = entry.split('(').take(1).flat_map(|name| name.split(':')).collect();
        let name = if let [_, name, .., _] = words[..] { name } else { "" };
        *types.entry(name.to_owned()).or_default() += gpus_of_node(entry);
    }
    types
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_gpus_in_use_are_read_as_each_release_prints_them() {
        let listing = "n10|mixed|gpu:4,shard:16|gpu:2,shard:(null):0(IDX:N/A)|a|none|\n\
            n9|mixed|gpu:4,shard:16|gpu:(null):3(IDX:0-1,3),shard:(null):2(0/4,0/4,2/4,0/4)|b|fan|noise|\n\
            n9|mixed|gpu:4,shard:16|gpu:(null):3(IDX:0-1,3),shard:(null):2(0/4,0/4,2/4,0/4)|a|none|\n\
            n11|idle|gpu:a:1(S:0),gpu:b:2(S:1)|gpu:a:0(IDX:N/A),gpu:b:1(IDX:2)|a|none|\nc1|idle|(null)|gpu:0|a|none|\n";
        let nodes = super::nodes_listed(listing);
        assert_eq!(
            (nodes[0].partitions.join(","), nodes[0].reason.as_deref()),
            ("b,a".into(), Some("fan|noise"))
        );
        assert_eq!(
            format!("{:?}", [&nodes[1].types, &nodes[2].types]),
            r#"[{"": 4}, {"a": 1, "b": 2}]"#
        );
        let nodes = nodes.into_iter().map(|node| {
            format!(
                "{} {}/{} {:?} {} {:?}",
                node.name,
                node.allocated,
                node.gpus,
                node.allocated_places,
                node.shared,
                node.shared_places
            )
        });
        assert_eq!(
            nodes.collect::<Vec<_>>(),
            ["n9 3/4 {0, 1, 3} 1 {2}", "n10 2/4 {} 0 {}", "n11 1/3 {2} 0 {}"]
        );
        let counts = [
            "gpu:0,shard:2",
            "shard::2(IDX:0-1),gpu:1",
            "shard:a:3(3/4),shard:b:2(1/4,1/4,0/4)",
            "mps:50",
        ];
        assert_eq!(
            counts.map(|used| super::shared_gpus(used, 4)),
            [2, 2, 3, 1].map(|gpus| (gpus, [].into()))
        );
    }

    #[test]
    fn each_node_of_each_cluster_counts_once() {
        let listing = "CLUSTER: a\nNODELIST|GRES\nn1|gpu:4\nn1|gpu:4\ncpu1|(null)\n\
                       n2|gpu:a100:2(S:0,2),gpu:1g.10gb:7(S:1),shard:64,gpumem:80G\n\n\
                       CLUSTER: b\nNODELIST|GRES\nn1|gpu:h100:8(S:0-1)\n";
        assert_eq!(super::gpus_listed(listing), 4 + 9 + 8);
    }
}
