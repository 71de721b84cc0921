//! NVIDIA's IMEX service, which lets GPUs on different nodes share memory over NVLink.

use std::fs;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_config::Config;
use gpuacct_host::claims::{self, Claim};
use gpuacct_os::{child, clock, files};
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
const CHANNELS: &str = "/dev/nvidia-caps-imex-channels";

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
    let systemctl =
        |verb: &[&str]| child::run(system("systemctl").args(verb).arg(SERVICE), &[], limit);
    match start_for {
        Some(env) => {
            fs::write(&nodes_file, addresses(&env)?).map_err(Error::at(&nodes_file))?;
            // The service may take a minute to start, which is longer than a prolog can wait.
            systemctl(&["restart", "--no-block"])?;
        }
        None => {
            let stopped = systemctl(&["stop"]);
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

/// A job reaches its domain through a channel device, which the site must make.
pub fn has_channel() -> bool {
    files::list(CHANNELS.as_ref()).next().is_some()
}

/// Asks in the background whether the job's nodes are ready: often at first, and then once in each
/// `wait`.
pub struct Check {
    /// Each answer is the time since when the domain has been down, if it is.
    answers: Receiver<Option<i64>>,
    /// Dropping this ends the thread.
    _running: Sender<()>,
}

impl Check {
    pub fn begin(env: &HookEnv, wait: Duration) -> Option<Self> {
        let ((tell, answers), (running, stop)) = (mpsc::channel(), mpsc::channel());
        let (deadline, env) = (Instant::now() + wait, env.clone());
        let ask = move || {
            let (ours, mut was_up, mut down_since) =
                (addresses(&env).unwrap_or_default(), false, None);
            loop {
                let is_up = ask_status(&ours);
                let now = clock::epoch_secs();
                let is_starting = !was_up && Instant::now() < deadline;
                let before = down_since;
                down_since = match is_up {
                    Some(false) => down_since.or(Some(now)),
                    // An outage after the start stays on record.
                    Some(true) if is_starting => None,
                    _ => down_since,
                };
                was_up |= is_up == Some(true);
                let pause = if is_starting && !was_up { STATUS_PAUSE } else { wait };
                let is_unheard = down_since != before && tell.send(down_since).is_err();
                if is_unheard || stop.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        thread::Builder::new().spawn(ask).ok().map(|_| Self { answers, _running: running })
    }

    pub fn down_since(&self) -> Option<i64> {
        self.answers.try_iter().last().flatten()
    }
}

fn ask_status(addresses: &str) -> Option<bool> {
    match child::run(system(STATUS_PROGRAM).arg("-N"), &[], STATUS_LIMIT) {
        Ok(status) => Some(is_up_for(&String::from_utf8_lossy(&status), addresses)),
        // Without IMEX_CMD_ENABLED=1 the program fails even though the service runs.
        Err(gpuacct_os::Error::Failed { .. }) => {
            let active =
                child::run(system("systemctl").args(["is-active", SERVICE]), &[], STATUS_LIMIT);
            matches!(active, Err(gpuacct_os::Error::Failed { .. })).then_some(false)
        }
        Err(_) => None,
    }
}

/// A domain that spans a rack is degraded by any of its nodes, so only the job's own count. If the
/// status names none of those, as where IMEX has a network of its own, this node's line counts.
fn is_up_for(status: &str, addresses: &str) -> bool {
    let lines = || status.lines().map(str::trim);
    let nodes = || lines().filter(|line| line.starts_with("Node #"));
    let has = |line: &str, wanted: &str| line.split_whitespace().any(|word| word == wanted);
    let mut ours: Vec<_> =
        nodes().filter(|line| addresses.lines().any(|address| has(line, address))).collect();
    if ours.is_empty() {
        ours.extend(nodes().filter(|line| has(line, "*")));
    }
    match lines().find_map(|line| line.strip_prefix("Domain State:")) {
        _ if !ours.is_empty() => ours.iter().all(|line| has(line, "READY")),
        Some(state) => state.trim() == "UP",
        None => nodes().next().is_some() && nodes().all(|line| has(line, "READY")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jobs_own_nodes_must_be_ready() {
        let status = "C - Connected - Ready for operation\nNodes:\nNode #0 * 10.0.0.1 * - READY\n\
            Node #1   - 10.0.0.2   - READY\nNode #2   - 10.0.0.21  - UNAVAILABLE\n\nDomain State: DEGRADED\n";
        assert!(is_up_for(status, "10.0.0.1\n10.0.0.2\n") && is_up_for(status, "192.0.2.1\n"));
        assert!(!is_up_for(status, "10.0.0.1\n10.0.0.21\n"));
        assert!(!is_up_for(&status.replace('*', "-"), "") && !is_up_for("", ""));
    }
}
