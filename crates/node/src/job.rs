//! A job's GPUs on this node, and its entry in the spool.

use gpuacct_gpu::numbering::{Allocation, Numbering};
use gpuacct_gpu::vendors;
use gpuacct_os::log;
use gpuacct_protocol::versioned::FORMAT_VERSION;
use gpuacct_protocol::{Attempt, Pending};
use gpuacct_record::{Edges, MAX_RECORD_BYTES, Node, NodeUsage, Reason, Tally, Vendor};
use gpuacct_scan::comment;
use gpuacct_slurm::gres::NodeGres;
use gpuacct_slurm::{LocalJob, cgroup};
use serde::{Deserialize, Serialize};

/// What Slurm gave the job on this node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gpus {
    /// The node has GPUs, and the job has none of them.
    None,
    Allocated(Allocation),
    /// Slurm counts this node's GPUs without saying whose they are.
    Untold,
}

pub fn attempt(job: &LocalJob, prolog: Option<i64>, epilog: i64) -> Attempt {
    Attempt {
        cluster: job.env.cluster.clone(),
        job: job.id(),
        uid: job.env.uid,
        node: job.env.node.clone(),
        start: job.env.start,
        prolog,
        epilog,
    }
}

/// The spool entry that holds the record of `tally`.
pub(crate) fn pending(job: &LocalJob, attempt: Attempt, tally: &Tally) -> Pending {
    let mut record = tally.whole_record(&job.node_names());
    record.gpuacct.labels = comment::labels(&job.env.comment);
    record.shrink_to(MAX_RECORD_BYTES);
    let (slurm_conf, js1) = (job.env.slurm_conf.clone(), tally.js1(&record));
    Pending {
        v: FORMAT_VERSION,
        attempt,
        slurm_conf,
        record,
        js1,
        edges: Edges { recent: tally.recent_use().clone(), ..Edges::default() },
        alone: tally.was_alone(job.node_count.into()),
    }
}

/// Says what the job has here, and who made it as far as that is known.
pub fn gpus_of(job: &LocalJob) -> (Gpus, Option<Vendor>) {
    let env = &job.env;
    let gres = log::or_log(env.job, "read slurm.conf or gres.conf", NodeGres::read(env));
    let vendor = vendor(gres.as_ref().unwrap_or(&NodeGres::default()), &env.gpu_positions);
    if env.gpu_positions.is_empty() && env.gpu_uuids.is_empty() {
        let gpus = |gres| when_none_is_named(gres, vendors::may_have_gpus());
        return (gres.as_ref().map_or(Gpus::Untold, gpus), vendor);
    }
    let confined = cgroup::of_process(std::process::id()).is_some();
    let allocation = Allocation::Listed {
        positions: env.gpu_positions.clone(),
        uuids: env.gpu_uuids.clone(),
        numbering: match gres {
            _ if confined => Numbering::Confined,
            Some(gres) => numbering(&gres, vendor),
            None => Numbering::Unknown,
        },
    };
    (Gpus::Allocated(allocation), vendor)
}

/// Says who made the GPUs at those positions of Slurm's list, or else the node's others.
pub fn vendor(gres: &NodeGres, positions: &[u32]) -> Option<Vendor> {
    let own = positions.iter().filter_map(|&at| gres.files.get(at as usize));
    vendors::choose(own.chain(&gres.files), gres.autodetect.as_deref())
}

/// Gives the node's usage when its GPUs were not measured, with `reason` as the cause.
pub fn unmeasured(
    job: &LocalJob,
    gpus: &Gpus,
    vendor: Option<Vendor>,
    reason: Reason,
) -> NodeUsage {
    let has_driver = || vendors::support(vendor).has_driver();
    let (count, has_gpus, reason) = match gpus {
        Gpus::None => (Some(0), Some(true), None),
        Gpus::Untold => (None, None, Some(Reason::MappingAmbiguous)),
        Gpus::Allocated(Allocation::WholeNode) if reason == Reason::NoDriver && !has_driver() => {
            (Some(0), Some(false), None)
        }
        Gpus::Allocated(allocation) => (allocation.count(), None, Some(reason)),
    };
    NodeUsage {
        node: Node {
            name: job.env.node.clone(),
            gpus: count,
            reasons: reason.into_iter().collect(),
            ..Node::default()
        },
        has_gpus,
        vendor,
        ..NodeUsage::default()
    }
}

/// Slurm names no GPU for a job that has none, and also where it doesn't manage them.
pub fn when_none_is_named(gres: &NodeGres, has_driver: bool) -> Gpus {
    match (gres.declared, gres.autodetect.is_some()) {
        _ if !gres.files.is_empty() => Gpus::None,
        (Some(1..), true) => Gpus::None,
        (Some(1..), false) => Gpus::Untold,
        (None, true) if has_driver => Gpus::None,
        (None | Some(0), _) => Gpus::Allocated(Allocation::WholeNode),
    }
}

pub fn numbering(gres: &NodeGres, vendor: Option<Vendor>) -> Numbering {
    let support = vendors::support(vendor);
    let minors = gres.files.iter().map(|files| support.minor(files));
    match &gres.autodetect {
        None => Numbering::Files(minors.collect()),
        Some(detector) => {
            let count = gres.declared.filter(|&count| count > 0);
            support.detected(detector, minors.flatten().collect(), count)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_job_is_given_a_nodes_gpus_only_where_slurm_does_not_manage_them() {
        let gpus = |declared, autodetect: Option<&str>| {
            let autodetect = autodetect.map(str::to_owned);
            when_none_is_named(&NodeGres { declared, autodetect, files: Vec::new() }, true)
        };
        assert_eq!(gpus(None, Some("nvml")), Gpus::None, "a dynamic node");
        assert_eq!(gpus(Some(4), Some("nvml")), Gpus::None);
        assert_eq!(gpus(Some(4), None), Gpus::Untold);
        assert_eq!(gpus(Some(0), None), Gpus::Allocated(Allocation::WholeNode));
    }
}
