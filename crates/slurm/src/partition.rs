//! What slurm.conf allows a job in its partition.

use std::collections::BTreeSet;

use gpuacct_record::Limits;

use crate::conf::{self, Line};
use crate::{cluster, gres, hostlist, sbatch};

const MAX_MIG_TYPES: usize = 8;

/// Gives `None` for a partition that is not in the file, as one made with scontrol.
pub fn limits(slurm_conf: &[Line], partition: &str, node: &str) -> Option<Limits> {
    let own = slurm_conf.iter().position(|line| line.get("PartitionName") == Some(partition))?;
    let setting = |key: &str| conf::own_or_default(slurm_conf, own, "PartitionName", key);
    let number = |key| setting(key)?.parse::<u64>().ok().filter(|&number| number > 0);
    let of_node = |key| cluster::node_setting(slurm_conf, node, key)?.parse::<u64>().ok();
    let is = |key, value: &str| setting(key).is_some_and(|set| set.eq_ignore_ascii_case(value));
    let at_most = |size: Option<u64>, most: Option<u64>| Some(size?.min(most.unwrap_or(u64::MAX)));
    let memory =
        of_node("RealMemory").map(|mib| mib.saturating_sub(of_node("MemSpecLimit").unwrap_or(0)));
    let or_of_cluster = |key| {
        let of_cluster = slurm_conf.iter().filter(|line| line.get("PartitionName").is_none());
        let value = of_cluster.filter_map(|line| line.get(key)).next_back();
        number(key).or(value.and_then(|mib| mib.parse().ok()).filter(|&mib| mib > 0))
    };
    let lists = node_lists(slurm_conf, setting("Nodes").unwrap_or_default());
    let has = |node: &String| lists.iter().any(|list| hostlist::contains(list, node));
    let expand = |list: &str| hostlist::expand(list).unwrap_or_default();
    let has_slices =
        |line: &&Line| line.get("Gres").is_some_and(|list| gres::mig_types(list).next().is_some());
    let sliced = slurm_conf.iter().filter(has_slices);
    let sliced =
        sliced.filter(|line| expand(line.get("NodeName").unwrap_or_default()).iter().any(has));
    let mut mig: BTreeSet<_> = sliced
        .filter_map(|line| line.get("Gres"))
        .flat_map(gres::mig_types)
        .map(str::to_owned)
        .collect();
    while mig.len() > MAX_MIG_TYPES {
        mig.pop_last();
    }
    Some(Limits {
        cpus: at_most(cluster::node_cpus(slurm_conf, node), number("MaxCPUsPerNode")),
        mem_mib: at_most(memory, or_of_cluster("MaxMemPerNode")),
        mem_per_cpu_mib: or_of_cluster("MaxMemPerCPU"),
        gpus: Some(gres::declared_count(slurm_conf, node, "gpu")).filter(|&gpus| gpus > 0),
        minutes: setting("MaxTime").and_then(sbatch::minutes),
        min_nodes: number("MinNodes").filter(|&nodes| nodes > 1),
        nodes: lists.iter().map(|list| expand(list).len() as u64).sum(),
        whole_nodes: is("OverSubscribe", "EXCLUSIVE")
            || is("Shared", "EXCLUSIVE")
            || is("Exclusive", "NODE")
            || conf::setting(slurm_conf, "SelectType") == Some("select/linear"),
        mig,
    })
}

/// Turns a partition's `Nodes=` into host lists. It may say `ALL`, or name node sets.
fn node_lists<'a>(slurm_conf: &'a [Line], nodes: &'a str) -> Vec<&'a str> {
    let node_lines = || {
        let is_default = |name: &str| name.eq_ignore_ascii_case("default");
        slurm_conf
            .iter()
            .filter(move |line| line.get("NodeName").is_some_and(|name| !is_default(name)))
    };
    let names = |line: &'a Line| line.get("NodeName");
    if nodes.eq_ignore_ascii_case("all") {
        return node_lines().filter_map(names).collect();
    }
    let is_named = |line: &&Line| nodes.split(',').any(|name| line.get("NodeSet") == Some(name));
    let members = |set: &'a Line| {
        let has_feature = move |line: &&Line| {
            let features = line.get("Features").or(line.get("Feature")).unwrap_or_default();
            features.split(',').any(|feature| set.get("Feature") == Some(feature))
        };
        set.get("Nodes").into_iter().chain(node_lines().filter(has_feature).filter_map(names))
    };
    let of_sets: Vec<_> = slurm_conf.iter().filter(is_named).flat_map(members).collect();
    if of_sets.is_empty() { vec![nodes] } else { of_sets }
}
