//! Which block of Slurm's topology a node is in.

use std::fs;
use std::io;
use std::path::Path;

use gpuacct_os::log;
use serde::Deserialize;

use crate::{HookEnv, cluster, conf, hostlist};

/// One entry of topology.yaml. Trees, rings and tori have no blocks.
#[derive(Deserialize)]
struct Topology {
    topology: String,
    cluster_default: Option<String>,
    block: Option<Blocks>,
}

impl Topology {
    /// Slurm has more words for true than YAML has.
    fn is_default(&self) -> bool {
        let word = self.cluster_default.as_deref().unwrap_or_default();
        ["true", "t", "yes", "y", "on"].iter().any(|truth| truth.eq_ignore_ascii_case(word))
    }
}

#[derive(Deserialize)]
struct Blocks {
    blocks: Option<Vec<Block>>,
}

#[derive(Deserialize)]
struct Block {
    block: String,
    nodes: Option<String>,
}

/// Gives the node's block, if the job's topology has blocks.
pub fn block(env: &HookEnv) -> Option<String> {
    let beside_slurm_conf =
        |name| Some(conf::slurm_conf_path(env).with_file_name(name)).filter(|path| path.exists());
    // Slurm ignores topology.conf where there is a topology.yaml.
    if let Some(path) = beside_slurm_conf("topology.yaml") {
        return log::or_log(env.job, "read topology.yaml", in_yaml(&path, env))?;
    }
    let lines = conf::read(&beside_slurm_conf("topology.conf")?, &env.cluster);
    log::or_log(env.job, "read topology.conf", lines)?.iter().find_map(|line| {
        let (name, nodes) = line.get("BlockName").zip(line.get("Nodes"))?;
        hostlist::contains(nodes, &env.node).then(|| name.to_owned())
    })
}

fn in_yaml(path: &Path, env: &HookEnv) -> io::Result<Option<String>> {
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let topologies: Vec<Topology> =
        yaml_serde::from_str(text.trim_start_matches('\u{feff}')).map_err(io::Error::other)?;
    Ok(among(&topologies, &conf::of_job(env), env))
}

fn among(topologies: &[Topology], slurm_conf: &[conf::Line], env: &HookEnv) -> Option<String> {
    let is_own = |line: &conf::Line| {
        line.get("PartitionName").is_some_and(|name| Some(name) == env.partition.as_deref())
    };
    let of_partition = (slurm_conf.iter().position(is_own))
        .and_then(|own| conf::own_or_default(slurm_conf, own, "PartitionName", "Topology"));
    let own = match of_partition {
        Some(name) => topologies.iter().find(|one| one.topology == name),
        None => topologies.iter().find(|one| one.is_default()).or(topologies.first()),
    }?;
    let blocks = own.block.as_ref()?.blocks.as_ref()?;
    // A node's own line may place it, as in Topology=racks:b1,fabric:leaf2.
    let places = cluster::node_setting(slurm_conf, &env.node, "Topology").unwrap_or_default();
    let placed =
        places.split(',').find_map(|place| place.strip_prefix(&own.topology)?.strip_prefix(':'));
    let has_node = |block: &&Block| {
        block.nodes.as_ref().is_some_and(|nodes| hostlist::contains(nodes, &env.node))
    };
    placed.or_else(|| Some(&blocks.iter().find(has_node)?.block)).map(str::to_owned)
}
