//! Finds Slurm on this host, and whether the host is a compute node.

use std::path::PathBuf;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_os::processes::Process;
use gpuacct_os::{child, processes};
use gpuacct_slurm::conf::{self, Line};
use gpuacct_slurm::{HookEnv, Installation};

use super::checks::Checks;

pub const ANSWER_LIMIT: Duration = Duration::from_secs(20);

/// What the checks have in common.
pub struct Host {
    pub config: Config,
    pub slurm: Installation,
    /// Slurm's release, such as `24.11`.
    pub release: String,
    pub slurm_conf: Vec<Line>,
    /// The environment that a hook would be given on this node.
    pub env: HookEnv,
    pub slurmd: Option<Process>,
    pub runs_jobs: bool,
}

impl Host {
    pub fn setting(&self, key: &str) -> Option<&str> {
        conf::setting(&self.slurm_conf, key)
    }

    pub fn is_relay(&self) -> bool {
        self.config.relay.hosts.contains(&self.env.node)
    }

    pub fn beside_slurm_conf(&self, name: &str) -> PathBuf {
        conf::slurm_conf_path(&self.env).with_file_name(name)
    }
}

/// Finds this host's own slurmd, and never a container's.
pub fn slurmd() -> Option<Process> {
    processes::all().find(|process| process.is_daemon("slurmd") && !process.is_nested())
}

/// Finds Slurm as the hooks would. They have slurmd's prefix and slurm.conf, and no PATH.
pub fn find_slurm(config: Config, node: Option<String>, checks: &mut Checks) -> Option<Host> {
    let slurmd = slurmd();
    let on_path = std::env::var_os("PATH").and_then(|path| {
        let sacct = std::env::split_paths(&path)
            .find_map(|folder| folder.join("sacct").canonicalize().ok())?;
        Some(sacct.parent()?.parent()?.to_owned())
    });
    let prefix =
        config.slurm_prefix.clone().or(slurmd.as_ref().and_then(Process::prefix)).or(on_path);
    let mut slurm = Installation::find(prefix.as_deref(), None);
    slurm.conf = conf::find_slurm_conf(&slurm.prefix).or_else(|| {
        let shown =
            child::run(slurm.command("scontrol").args(["show", "config"]), &[], ANSWER_LIMIT);
        let shown = String::from_utf8(shown.ok()?).ok()?;
        shown
            .lines()
            .find_map(|line| Some(line.strip_prefix("SLURM_CONF")?.split_once("= ")?.1.into()))
    });
    let mut env = HookEnv { slurm_conf: slurm.conf.clone(), ..HookEnv::default() };
    let path = conf::slurm_conf_path(&env);
    let slurm_conf = conf::read_slurm_conf(&path).map_err(|error| {
        let fix = "install Slurm, or say where its file is with SLURM_CONF";
        checks.fail("slurm", format!("can't read {}: {error}", path.display()), fix);
    });
    let slurm_conf = slurm_conf.ok()?;
    let version =
        child::run(slurm.command("sacct").arg("--version"), &[], ANSWER_LIMIT).map_err(|error| {
            let fix =
                "install Slurm's commands here, or set slurm.prefix to the folder above their bin/";
            checks.fail("slurm", format!("under {}: {error}", slurm.prefix.display()), fix);
        });
    let release = String::from_utf8_lossy(&version.ok()?)
        .split_whitespace()
        .nth(1)?
        .chars()
        .take(5)
        .collect();

    let (listed, short) = gpuacct_slurm::cluster::names_of_this_host(&slurm_conf);
    let runs_jobs = node.is_some() || listed.is_some() || slurmd.is_some();
    env.node = node.or(listed).unwrap_or(short);
    env.cluster = conf::setting(&slurm_conf, "ClusterName").unwrap_or_default().to_lowercase();
    let role =
        if runs_jobs { format!("compute node {}", env.node) } else { "a login node".to_owned() };
    checks.pass("slurm", format!("{release} under {}; this is {role}", slurm.prefix.display()));
    Some(Host { config, slurm, release, slurm_conf, env, slurmd, runs_jobs })
}
