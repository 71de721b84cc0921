//! NVIDIA's IMEX service, which lets GPUs on different nodes share memory over NVLink.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::{child, files};

const SERVICE: &str = "nvidia-imex";
const STATUS_PROGRAM: &str = "nvidia-imex-ctl";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const STATUS_LIMIT: Duration = Duration::from_secs(10);
const CHANNELS: &str = "/dev/nvidia-caps-imex-channels";

pub fn is_installed() -> bool {
    PATH.split(':').any(|folder| Path::new(folder).join(STATUS_PROGRAM).exists())
}

pub fn systemctl(verb: &[&str], limit: Duration) -> Result<(), gpuacct_os::Error> {
    child::run(system("systemctl").args(verb).arg(SERVICE), &[], limit).map(drop)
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

/// Says whether the domain is up for the nodes with those addresses, one on each line.
pub fn ask_status(addresses: &str) -> Option<bool> {
    match child::run(system(STATUS_PROGRAM).arg("-N"), &[], STATUS_LIMIT) {
        Ok(status) => Some(is_up_for(&String::from_utf8_lossy(&status), addresses)),
        // Without IMEX_CMD_ENABLED=1 the program fails even though the service runs.
        Err(gpuacct_os::Error::Failed { .. }) => {
            let active = systemctl(&["is-active"], STATUS_LIMIT);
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
