//! What Slurm calls this host and its cluster, for a command that has no job to ask.

use gpuacct_config::Config;
use gpuacct_failures::{ThisNode, store};
use gpuacct_slurm::{Installation, cluster, conf};

pub fn find(config: &Config) -> ThisNode {
    let mut slurm = Installation::find(config.slurm_prefix.as_deref(), None);
    slurm.conf = conf::find_slurm_conf(&slurm.prefix);
    let slurm_conf = slurm.conf.as_ref().and_then(|path| conf::read_slurm_conf(path).ok());
    let slurm_conf = slurm_conf.unwrap_or_default();
    let (listed, short) = cluster::names_of_this_host(&slurm_conf);
    // A dynamic node is not in slurm.conf, but its jobs have been told its name.
    let of_jobs = || Some(store::load().ok()??.node).filter(|node| !node.name.is_empty());
    let name = std::env::var("SLURMD_NODENAME").ok().or(listed).or_else(|| Some(of_jobs()?.name));
    let cluster = conf::setting(&slurm_conf, "ClusterName").map(str::to_lowercase);
    let cluster = cluster.or_else(|| Some(of_jobs()?.cluster)).unwrap_or_default();
    ThisNode { name: name.unwrap_or(short), cluster, slurm }
}
