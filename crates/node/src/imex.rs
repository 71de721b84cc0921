//! Starts, checks and stops NVIDIA's IMEX service for a job.

use std::net::{IpAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpuacct_config::Config;
use gpuacct_delivery::helper;
use gpuacct_delivery::helper::Helper;
use gpuacct_gpu::nvidia::imex::{ask_status, is_installed, systemctl};
use gpuacct_host::claims::{self, Claim};
use gpuacct_os::{at, clock};
use gpuacct_slurm::{HookEnv, LocalJob, cluster, conf, hostlist};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::job::Gpus;
use crate::task::Task;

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

/// Starts the service for that job, or stops it. A child does the work, because looking names up
/// may hang.
pub fn set(config: &Config, start_for: Option<&HookEnv>, limit: Duration) -> Result<(), Error> {
    let order = Order {
        start_for: start_for.cloned(),
        nodes_file: config.imex.nodes_file.clone(),
        limit: limit * 3 / 4,
    };
    Ok(helper::ask(
        Helper::this_program().command(Task::Imex).stdout(Stdio::null()),
        &order,
        limit,
    )?)
}

pub fn run(Order { start_for, nodes_file, limit }: Order) -> Result<(), Error> {
    match start_for {
        Some(env) => {
            fs::write(&nodes_file, addresses(&env)?).map_err(at(&nodes_file))?;
            // The service may take a minute to start, which is longer than a prolog can wait.
            systemctl(&["restart", "--no-block"], limit)?;
        }
        None => {
            let stopped = systemctl(&["stop"], limit);
            fs::write(&nodes_file, "").map_err(at(&nodes_file))?;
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
