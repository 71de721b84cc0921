//! Counts a cluster's GPUs.

use std::collections::HashSet;
use std::process::Command;
use std::time::Duration;

use crate::{Error, child};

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

#[cfg(test)]
mod tests {
    #[test]
    fn each_node_of_each_cluster_counts_once() {
        let listing = "CLUSTER: a\nNODELIST|GRES\nn1|gpu:4\nn1|gpu:4\ncpu1|(null)\n\
                       n2|gpu:a100:2(S:0,2),gpu:1g.10gb:7(S:1),shard:64,gpumem:80G\n\n\
                       CLUSTER: b\nNODELIST|GRES\nn1|gpu:h100:8(S:0-1)\n";
        assert_eq!(super::gpus_listed(listing), 4 + 9 + 8);
    }
}
