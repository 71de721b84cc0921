//! Where Slurm's commands and library are. Hooks get no PATH.

use std::path::{Path, PathBuf};
use std::process::Command;

use gpuacct_os::processes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Installation {
    pub prefix: PathBuf,
    /// The path of slurm.conf, if it isn't in Slurm's own default place.
    pub conf: Option<PathBuf>,
}

impl Installation {
    /// Without a configured prefix, takes that of the Slurm daemon that started this process or
    /// runs on the node, or else the first usual one that has sacct.
    pub fn find(configured_prefix: Option<&Path>, conf: Option<PathBuf>) -> Self {
        let found = || {
            let usual = ["/usr", "/usr/local", "/opt/slurm"].map(PathBuf::from);
            let mut prefixes = daemon_prefix().into_iter().chain(usual);
            prefixes.find(|prefix| prefix.join("bin/sacct").exists())
        };
        let prefix = configured_prefix.map(Path::to_owned).or_else(found);
        let prefix = prefix.unwrap_or_else(|| "/usr".into());
        Self { prefix, conf }
    }

    /// Prepares one of Slurm's commands as a user would run it, from their PATH and with their
    /// environment.
    pub fn users_command(configured_prefix: Option<&Path>, name: &str) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
        let installed = || Self::find(configured_prefix, None).prefix.join("bin").join(name);
        if on_path { Command::new(name) } else { Command::new(installed()) }
    }

    /// Prepares one of Slurm's commands, set to print times as epoch seconds.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.prefix.join("bin").join(name));
        self.set_environment(&mut command);
        command.env("SLURM_TIME_FORMAT", "%s");
        command
    }

    /// Gives a program that uses Slurm all the environment it needs, and no other.
    pub fn set_environment(&self, command: &mut Command) {
        command.env_clear();
        command.envs(self.conf.iter().map(|conf| ("SLURM_CONF", conf)));
    }
}

fn daemon_prefix() -> Option<PathBuf> {
    let mut processes = processes::ancestors(std::process::id()).chain(processes::all());
    processes
        .find(|process| process.is_daemon("slurmd") || process.is_daemon("slurmstepd"))?
        .prefix()
}
