//! The job as it would run with other sizes, if it did the same work.

use gpuacct_record::units::MIB;
use gpuacct_record::{Run, Status};
use gpuacct_slurm::sbatch::Name;

use super::sizes::Sizes;
use crate::case::Case;
use crate::format;

/// Changes only the figures that the findings about sizes rest on.
pub fn with_sizes(case: &Case, sizes: &Sizes) -> Run {
    let mut run = case.run.clone();
    let (job, details) = (&mut run.job, &mut run.record.gpuacct);
    let (nodes, gpus) = (sizes.nodes(), sizes.gpus());
    let scaled =
        |figure: Option<u64>, new: u64, old: u64| figure?.saturating_mul(new).checked_div(old);
    if let Some(had) = case.cores().filter(|_| !sizes.exclusive) {
        (job.cpus, details.coresecs) =
            (Some(sizes.cores()), scaled(details.coresecs, sizes.cores(), had));
    }
    job.mem_bytes = sizes
        .node_mib()
        .map(|mib| mib.saturating_mul(MIB).saturating_mul(nodes))
        .or(case.memory_limit());
    job.time_limit =
        sizes.get(Name::Time).map(|minutes| format::duration(minutes.saturating_mul(60)));
    if gpus < case.gpus && !sizes.exclusive {
        details.allocsecs = scaled(details.allocsecs, gpus, case.gpus);
        (details.gpus, details.used_gpus) = (Some(gpus), Some(gpus.min(case.used_gpus())));
        details.status = if gpus == 0 { Status::NoGpu } else { details.status };
        details
            .per_node
            .iter_mut()
            .for_each(|node| node.per_gpu.retain(|gpu| gpu.used == Some(true)));
        // GPUs that take on others' work take on their data too.
        if gpus < case.used_gpus() {
            run.record.maxmem = run.record.summem.map(|bytes| bytes.div_ceil(gpus.max(1)));
        }
    }
    if nodes < case.nodes {
        (details.nodes, details.reported) = (nodes, nodes);
        details.hostmem_max = details.hostmem.map(|bytes| bytes.div_ceil(nodes));
        details.script.remove("no_srun");
    }
    run
}
