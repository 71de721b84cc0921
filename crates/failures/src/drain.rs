//! Drains a node that has a failed GPU, within the site's limit.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_advice::fault_meaning;
use gpuacct_config::Faults;
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_slurm::nodes::{self, DrainLock, Service};
use serde::{Deserialize, Serialize};

use crate::this_node::ThisNode;

const REASON_START: &str = "gpuacct:";
const GPUS_IN_REASON: usize = 2;
/// Each holder of the lock needs it for three calls to slurmctld.
const LOCK_WAIT: Duration = Duration::from_secs(15);
const LONGEST_PAUSE_MS: u64 = 500;

/// What became of a node with a failed GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drain {
    Drained,
    Off,
    DryRun,
    /// It was drained or down already, and its reason stays.
    AlreadyOut,
    /// It holds the most nodes that may be drained.
    AtLimit(u64),
    Failed(String),
}

impl Drain {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Drained => "drained",
            Self::Off => "off",
            Self::DryRun => "dry_run",
            Self::AlreadyOut => "already_out",
            Self::AtLimit(_) => "at_limit",
            Self::Failed(_) => "failed",
        }
    }

    pub fn sentence(&self, node: &str) -> String {
        let why = match self {
            Self::Drained => return format!("gpuacct has drained {node}"),
            Self::DryRun => return format!("dry run: would have drained {node}"),
            Self::AlreadyOut => return format!("{node} was out of service already"),
            Self::Off => "faults.drain is off".to_owned(),
            Self::AtLimit(most) => format!("gpuacct has reached its limit of {most} drained nodes"),
            Self::Failed(why) => why.clone(),
        };
        format!("{node} is not drained, and may give that GPU to the next job: {why}")
    }
}

pub(crate) fn drain(node: &ThisNode, failed: &[FailedGpu], faults: &Faults) -> Drain {
    if !faults.drain {
        return Drain::Off;
    }
    let refusal = || match nodes::list(&node.slurm) {
        Ok(all) => refusal(&node.name, &all, faults),
        Err(error) => Some(Drain::Failed(format!("can't count the drained nodes: {error}"))),
    };
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        if let Some(refusal) = refusal().or(faults.dry_run.then_some(Drain::DryRun)) {
            return refusal;
        }
        match DrainLock::take(&node.slurm, &node.name) {
            // Another node may have been drained since the first count.
            Ok(lock) => {
                return refusal().unwrap_or_else(|| match lock.drain(&reason(failed)) {
                    Ok(()) => Drain::Drained,
                    Err(error) => Drain::Failed(error.to_string()),
                });
            }
            Err(error) if Instant::now() >= deadline => {
                return Drain::Failed(format!("can't take the lock for draining: {error}"));
            }
            Err(_) => thread::sleep(Duration::from_millis(gpuacct_os::random() % LONGEST_PAUSE_MS)),
        }
    }
}

fn refusal(node: &str, all: &BTreeMap<String, Service>, faults: &Faults) -> Option<Drain> {
    let Some(own) = all.get(node) else {
        return Some(Drain::Failed("sinfo doesn't list it".to_owned()));
    };
    if own.is_out {
        return Some(Drain::AlreadyOut);
    }
    if own.reason.is_some() {
        return Some(Drain::Failed("it has a reason, which a drain would replace".to_owned()));
    }
    let reasons = all.values().filter_map(|node| node.reason.as_ref());
    let drained = reasons.filter(|reason| reason.starts_with(REASON_START)).count() as u64;
    let most = faults.most_drained(all.len() as u64);
    (drained >= most).then_some(Drain::AtLimit(most))
}

fn reason(failed: &[FailedGpu]) -> String {
    let mut each: Vec<_> = failed.iter().take(GPUS_IN_REASON).map(headline).collect();
    each.extend(
        failed.len().checked_sub(GPUS_IN_REASON + 1).map(|more| format!("and {} more", more + 1)),
    );
    format!("{REASON_START} {}", each.join("; "))
}

/// Names the GPU and its fault, as in `GPU 2: Xid 79, the GPU fell off the bus`.
pub fn headline(FailedGpu { fault, ticket, .. }: &FailedGpu) -> String {
    let gpu = fault.gpu.map(|index| index.to_string()).or(ticket.pci.clone()).unwrap_or_default();
    let xid = fault.xid.map(|xid| format!("Xid {xid}, ")).unwrap_or_default();
    format!("GPU {gpu}: {xid}{}", fault_meaning(fault).unwrap_or("it has failed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_two_nodes_or_two_in_a_hundred_and_counts_only_our_own_reasons() {
        let refusal = |nodes: usize, reasons: &[&str], max_drained| {
            let node = |nth: usize| {
                let reason = reasons.get(nth).map(|&reason| reason.to_owned());
                let is_out = reason.is_some();
                (format!("n{nth}"), Service { is_drained: is_out, is_out, reason })
            };
            let faults = Faults { max_drained, ..Faults::default() };
            refusal("n9", &(0..nodes).map(node).collect(), &faults)
        };
        let ours = ["gpuacct: GPU 0"; 3];
        assert_eq!(refusal(10, &[ours[0], "fan", "not gpuacct: x"], None), None);
        assert_eq!(refusal(149, &ours[..2], None), Some(Drain::AtLimit(2)));
        assert_eq!(refusal(150, &ours[..2], None), None);
        assert_eq!(refusal(150, &ours, None), Some(Drain::AtLimit(3)));
        assert_eq!(refusal(10, &[], Some(0)), Some(Drain::AtLimit(0)));
        assert_eq!(refusal(10, &["fan"; 10], None), Some(Drain::AlreadyOut));
        assert!(matches!(refusal(9, &[], None), Some(Drain::Failed(_))));
    }
}
