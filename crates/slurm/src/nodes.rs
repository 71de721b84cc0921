//! Which nodes are out of service, and the only command by which gpuacct changes a node.

use std::collections::BTreeMap;
use std::time::Duration;

use gpuacct_os::child;

use crate::{Error, Installation, queue, sacct};

/// A health check has a minute for all its calls.
const LIMIT: Duration = Duration::from_secs(8);
/// The name of the reservation that serves as a lock.
const LOCK: &str = "gpuacct-drain";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    /// Slurm starts no job there until somebody resumes the node.
    pub is_drained: bool,
    /// Slurm starts no job there now. A reason doesn't show that, since a planned reboot has one.
    pub is_out: bool,
    pub reason: Option<String>,
}

/// Lists the nodes of all partitions, hidden ones too, by their names.
pub fn list(slurm: &Installation) -> Result<BTreeMap<String, Service>, Error> {
    let (delimiter, mut sinfo) = (sacct::unguessable_delimiter(), slurm.command("sinfo"));
    let format = ["NodeList", "StateComplete", "Reason"].map(|name| format!("{name}:{delimiter}"));
    sinfo.args(["--local", "--all", "--Node", "--noheader", "--Format", &format.join(",")]);
    let node = |fields: &[&[u8]; 3]| {
        let [name, state, reason] = fields.map(|field| String::from_utf8_lossy(field));
        let state = state.trim().to_lowercase();
        let is_drained = state.contains("drain");
        let is_out = is_drained || state.split('+').any(|part| matches!(part, "down" | "fail"));
        let reason = Some(reason.trim()).filter(|reason| !matches!(*reason, "" | "none"));
        let reason = reason.map(str::to_owned);
        Some((name.trim().to_owned(), Service { is_drained, is_out, reason }))
    };
    let nodes = queue::rows("sinfo", &child::run(&mut sinfo, &[], LIMIT)?, &delimiter, node)?;
    Ok(nodes.into_iter().collect())
}

/// Only one node of a cluster holds this at a time, so that nodes which fail together count each
/// other's drains. Slurm has no lock, but it refuses a second reservation of the same name.
pub struct DrainLock<'a> {
    slurm: &'a Installation,
    node: &'a str,
}

impl<'a> DrainLock<'a> {
    /// The reservation is of the node itself. It ends after a minute if its holder dies.
    pub fn take(slurm: &'a Installation, node: &'a str) -> Result<Self, Error> {
        let (name, nodes) = (format!("ReservationName={LOCK}"), format!("Nodes={node}"));
        let terms = ["StartTime=now", "Duration=1", "Users=root", "Flags=IGNORE_JOBS,OVERLAP"];
        scontrol(slurm, &[&["create", "reservation", &name, &nodes], &terms[..]].concat())?;
        Ok(Self { slurm, node })
    }

    pub fn drain(&self, reason: &str) -> Result<(), Error> {
        let (name, reason) = (format!("NodeName={}", self.node), format!("Reason={reason}"));
        scontrol(self.slurm, &["update", &name, "State=DRAIN", &reason])
    }
}

impl Drop for DrainLock<'_> {
    fn drop(&mut self) {
        let _ = scontrol(self.slurm, &["delete", &format!("ReservationName={LOCK}")]);
    }
}

fn scontrol(slurm: &Installation, words: &[&str]) -> Result<(), Error> {
    Ok(child::run(slurm.command("scontrol").arg("--local").args(words), &[], LIMIT).map(drop)?)
}
