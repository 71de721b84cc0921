//! NVIDIA's IMEX service, which lets GPUs on different nodes share memory over NVLink.

use std::fs;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_config::Config;
use gpuacct_host::claims::{self, Claim};
use gpuacct_os::child;
use gpuacct_protocol::Error;
use gpuacct_slurm::{HookEnv, cluster, conf, hostlist};
use serde::{Deserialize, Serialize};

use crate::job::{Gpus, LocalJob};
use crate::tasks::{self, Helper, Task};

const SERVICE: &str = "nvidia-imex";
const STATUS_PROGRAM: &str = "nvidia-imex-ctl";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const STATUS_LIMIT: Duration = Duration::from_secs(10);
const STATUS_PAUSE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The job to start the service for, or `None` to stop it.
    start_for: Option<HookEnv>,
    nodes_file: PathBuf,
    limit: Duration,
}

/// gpuacct starts the service only for a job that has all of the node's CPUs, so that no other job
/// can come.
pub fn is_ours_to_start(config: &Config, job: &LocalJob, gpus: &Gpus) -> bool {
    let has_all_cpus = || {
        let all = cluster::node_cpus(&conf::of_job(&job.env), &job.env.node);
        all.is_some() && job.env.cpus_at(job.position) >= all
    };
    config.imex.manage
        && !config.trial
        && matches!(gpus, Gpus::Allocated(_))
        && is_installed()
        && (job.env.exclusive || has_all_cpus())
        && !Claim::make(claims::NODE, job.id()).held_by_others()
}

pub fn is_installed() -> bool {
    PATH.split(':').any(|folder| Path::new(folder).join(STATUS_PROGRAM).exists())
}

/// Starts the service for that job, or stops it. A child does the work, because looking names up
/// may hang.
pub fn set(config: &Config, start_for: Option<&HookEnv>, limit: Duration) -> Result<(), Error> {
    let order = Order {
        start_for: start_for.cloned(),
        nodes_file: config.imex.nodes_file.clone(),
        limit: limit * 3 / 4,
    };
    tasks::ask(Helper::this_program().command(Task::Imex).stdout(Stdio::null()), &order, limit)
}

pub fn run(Order { start_for, nodes_file, limit }: Order) -> Result<(), Error> {
    let systemctl = |verb| child::run(system("systemctl").args([verb, SERVICE]), &[], limit);
    match start_for {
        Some(env) => {
            fs::write(&nodes_file, addresses(&env)?).map_err(Error::at(&nodes_file))?;
            systemctl("restart")?;
        }
        None => {
            let stopped = systemctl("stop");
            fs::write(&nodes_file, "").map_err(Error::at(&nodes_file))?;
            stopped?;
        }
    }
    Ok(())
}

/// All nodes must list the same addresses in the same order.
fn addresses(env: &HookEnv) -> Result<String, Error> {
    let slurm_conf = conf::of_job(env);
    let line = |node: &String| {
        let name = cluster::node_address(&slurm_conf, node);
        let found = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
        // Debian's /etc/hosts gives a host's own name a loopback address.
        let is_literal = name.parse::<IpAddr>().is_ok();
        let address =
            found.map(|socket| socket.ip()).filter(|ip| is_literal || !ip.is_loopback()).min();
        Ok(format!("{}\n", address.ok_or(Error::NoAddress(name))?))
    };
    hostlist::expand(&env.node_list)?.iter().map(line).collect()
}

fn system(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH);
    command
}

/// Asks in the background until the domain is up, or has had its time.
pub struct Check(Receiver<Option<bool>>);

impl Check {
    pub fn begin(wait: Duration) -> Option<Self> {
        let (answers, answer) = mpsc::channel();
        let deadline = Instant::now() + wait;
        let ask = move || {
            loop {
                let status = child::run(system(STATUS_PROGRAM).arg("-N"), &[], STATUS_LIMIT);
                let is_up = match status {
                    Ok(status) => Some(domain_is_up(&String::from_utf8_lossy(&status))),
                    // The program fails when the service isn't running.
                    Err(gpuacct_os::Error::Failed { .. }) => Some(false),
                    Err(_) => None,
                };
                if answers.send(is_up).is_err() || is_up == Some(true) || Instant::now() >= deadline
                {
                    return;
                }
                thread::sleep(STATUS_PAUSE);
            }
        };
        thread::Builder::new().spawn(ask).ok().map(|_| Self(answer))
    }

    pub fn found_it_down(&self) -> bool {
        self.0.try_iter().flatten().last() == Some(false)
    }
}

/// Some drivers print no line for the domain, and then every node must be ready.
fn domain_is_up(status: &str) -> bool {
    let lines = || status.lines().map(str::trim);
    let mut nodes = lines().filter(|line| line.starts_with("Node #")).peekable();
    match lines().find_map(|line| line.strip_prefix("Domain State:")) {
        Some(state) => state.trim() == "UP",
        None => {
            nodes.peek().is_some()
                && nodes.all(|node| node.split([' ', '-']).any(|word| word == "READY"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_domains_line_decides_and_else_the_nodes_do() {
        let status = |second: &str, end: &str| {
            domain_is_up(&format!(
                "C - Connected - Ready for operation\nNodes:\nNode #0 * 10.0.0.1 * - READY\n\
                 Node #1   - 10.0.0.2   - {second}\n\n Nodes From\\To  0 1\n 0  C C\n 1  C C\n{end}"
            ))
        };
        assert!(status("READY", "Domain State: UP\n") && status("READY", ""));
        assert!(!status("READY", "Domain State: DEGRADED\n"));
        assert!(!status("UNAVAILABLE", "") && !status("NOT_READY", "") && !domain_is_up(""));
    }
}
