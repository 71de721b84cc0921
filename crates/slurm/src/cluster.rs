//! What slurm.conf and topology.conf say of the nodes.

use std::path::PathBuf;

use gpuacct_os::log;

use crate::conf::{self, Line};
use crate::{HookEnv, hostlist};

/// Gives a node's own setting, or else that of a `NodeName=DEFAULT` line before it.
pub fn node_setting<'a>(slurm_conf: &'a [Line], node: &str, key: &str) -> Option<&'a str> {
    let own = slurm_conf.iter().position(|line| line.names_node(node))?;
    conf::own_or_default(slurm_conf, own, "NodeName", key)
}

/// Counts the CPUs that Slurm can give to jobs on the node.
pub fn node_cpus(slurm_conf: &[Line], node: &str) -> Option<u64> {
    let number = |key| node_setting(slurm_conf, node, key)?.parse::<u64>().ok();
    let or_one = |key| number(key).unwrap_or(1);
    let by_shape = || {
        let by_boards = || Some(number("SocketsPerBoard")? * or_one("Boards"));
        let sockets = number("Sockets").or_else(by_boards).unwrap_or(1);
        Some(sockets * number("CoresPerSocket")? * or_one("ThreadsPerCore"))
    };
    let listed = node_setting(slurm_conf, node, "CpuSpecList");
    let listed = listed.and_then(|list| hostlist::expand(&format!("[{list}]")).ok());
    let reserved = number("CoreSpecCount").map(|cores| cores * or_one("ThreadsPerCore"));
    let reserved = reserved.or(listed.map(|cpus| cpus.len() as u64)).unwrap_or_default();
    number("CPUs").or(number("Procs")).or_else(by_shape)?.checked_sub(reserved)
}

/// Gives the name or address by which Slurm reaches the node.
pub fn node_address(slurm_conf: &[Line], node: &str) -> String {
    let listed = slurm_conf.iter().find_map(|line| {
        let names = hostlist::expand(line.get("NodeName")?).ok()?;
        let place = names.iter().position(|name| name == node)?;
        let addresses = line.get("NodeAddr").or(line.get("NodeHostname"))?;
        hostlist::expand(addresses).ok()?.into_iter().nth(place)
    });
    listed.unwrap_or_else(|| node.to_owned())
}

/// Finds the Slurm node that runs on the host of that name.
pub fn node_of_host(slurm_conf: &[Line], host: &str) -> Option<String> {
    slurm_conf.iter().find_map(|line| {
        let names = line.get("NodeName")?;
        let hosts = hostlist::expand(line.get("NodeHostname").unwrap_or(names)).ok()?;
        let place = hosts.iter().position(|name| name == host)?;
        hostlist::expand(names).ok()?.into_iter().nth(place)
    })
}

/// Says where slurmd keeps the job's script while its batch step runs.
pub fn script_path(slurm_conf: &[Line], env: &HookEnv) -> PathBuf {
    spool_folder(slurm_conf, env).join(format!("job{:05}/slurm_script", env.job.0))
}

pub fn spool_folder(slurm_conf: &[Line], env: &HookEnv) -> PathBuf {
    let folder = conf::setting(slurm_conf, "SlurmdSpoolDir").unwrap_or("/var/spool/slurmd");
    let host =
        node_setting(slurm_conf, &env.node, "NodeHostname").filter(|name| !name.contains('['));
    folder.replace("%n", &env.node).replace("%h", host.unwrap_or(&env.node)).into()
}

/// Gives the node's block, if the site uses `TopologyPlugin=topology/block`.
pub fn block(env: &HookEnv) -> Option<String> {
    let path = conf::slurm_conf_path(env).with_file_name("topology.conf");
    let lines = path.exists().then(|| conf::read(&path, &env.cluster))?;
    log::or_log(env.job, "read topology.conf", lines)?.iter().find_map(|line| {
        let (name, nodes) = line.get("BlockName").zip(line.get("Nodes"))?;
        hostlist::contains(nodes, &env.node).then(|| name.to_owned())
    })
}
