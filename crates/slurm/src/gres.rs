//! How Slurm lists one node's GPUs, which gives the numbers in `SLURM_JOB_GPUS` their meaning.

use std::io;
use std::path::PathBuf;

use crate::conf::{self, Line};
use crate::{HookEnv, cluster, hostlist};

#[derive(Debug, Default, PartialEq)]
pub struct NodeGres {
    /// The value of `AutoDetect`, in lower case, unless it is off.
    pub autodetect: Option<String>,
    /// The device files of each listed GPU, in Slurm's order.
    pub files: Vec<Vec<PathBuf>>,
    /// The number of GPUs in the node's `Gres=` in slurm.conf. A dynamic node has no line there.
    pub declared: Option<u64>,
}

impl NodeGres {
    pub fn read(env: &HookEnv) -> io::Result<Self> {
        let path = conf::slurm_conf_path(env);
        let gres_conf = match conf::read(&path.with_file_name("gres.conf"), &env.cluster) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other?,
        };
        let slurm_conf = conf::read(&path, &env.cluster)?;
        Ok(Self::from_lines(&slurm_conf, &gres_conf, &env.node))
    }

    /// How many GPUs or MIG instances Slurm has on the node.
    pub fn count(&self) -> Option<u64> {
        self.declared.or(Some(self.files.len() as u64)).filter(|&count| count > 0)
    }

    pub fn from_lines(slurm_conf: &[Line], gres_conf: &[Line], node: &str) -> Self {
        let declared = declared_gres(slurm_conf, node, "gpu");
        let for_all = gres_conf.iter().filter(|line| line.get("NodeName").is_none());
        let for_node = gres_conf.iter().filter(|line| line.names_node(node));
        let mut autodetect = for_all.chain(for_node).filter_map(|line| line.get("AutoDetect"));
        let mut lines: Vec<_> = (gres_conf.iter())
            .filter(|line| line.get("NodeName").is_none() || line.names_node(node))
            .filter(|line| (line.get("Name")).is_some_and(|name| name.eq_ignore_ascii_case("gpu")))
            .collect();
        // Slurm takes the types in slurm.conf's order, and within a type the lines as they stand.
        let type_rank = |line: &&Line| {
            let same =
                |name: &str| line.get("Type").is_some_and(|kind| kind.eq_ignore_ascii_case(name));
            declared.iter().position(|(name, _)| same(name))
        };
        lines.sort_by_key(type_rank);
        let is_listed = slurm_conf.iter().any(|line| line.names_node(node));
        // From Slurm 26.05 on, a dynamic node finds its GPUs by itself, with no gres.conf at all.
        let types = conf::setting(slurm_conf, "GresTypes").unwrap_or_default();
        let has_gpu_type = types.split(',').any(|name| name.eq_ignore_ascii_case("gpu"));
        let implied = (!is_listed && lines.is_empty() && has_gpu_type).then_some("full");
        Self {
            autodetect: (autodetect.next_back().or(implied).map(str::to_lowercase))
                .filter(|how| how != "off"),
            files: lines.into_iter().flat_map(files).collect(),
            declared: is_listed.then(|| declared.iter().map(|(_, count)| count).sum()),
        }
    }
}

/// Lists each type and count in a `Gres=` such as `gpu:a100:4(S:0,1),shard:16`.
fn declared_gres<'a>(slurm_conf: &'a [Line], node: &str, name: &str) -> Vec<(&'a str, u64)> {
    let gres = cluster::node_setting(slurm_conf, node, "Gres");
    let of_name = |entry: &'a str| {
        let words: Vec<_> = entry.split('(').next()?.split(':').collect();
        let count = words.last()?.parse().unwrap_or(1);
        (words[0].eq_ignore_ascii_case(name)).then(|| (*words.get(1).unwrap_or(&""), count))
    };
    gres.unwrap_or_default().split(',').filter_map(of_name).collect()
}

/// Lists the types of GPU in a `Gres=` that end in a MIG profile, such as `a100_1g.10gb`.
pub(crate) fn mig_types(gres: &str) -> impl Iterator<Item = &str> {
    let types = gres.split(',').filter_map(|entry| entry.strip_prefix("gpu:")?.split(':').next());
    types.filter(|name| name.contains("g.") && name.ends_with("gb"))
}

pub(crate) fn declared_count(slurm_conf: &[Line], node: &str, name: &str) -> u64 {
    declared_gres(slurm_conf, node, name).iter().map(|(_, count)| count).sum()
}

fn files(line: &Line) -> Vec<Vec<PathBuf>> {
    let paths = |list| hostlist::expand(list).unwrap_or_default().into_iter().map(PathBuf::from);
    match (line.get("File").or(line.get("Files")), line.get("MultipleFiles")) {
        (Some(list), _) => paths(list).map(|file| vec![file]).collect(),
        (None, Some(list)) => vec![paths(list).collect()],
        (None, None) => Vec::new(),
    }
}
