//! Corrects what earlier releases stored wrongly, so that every view judges all records alike.

use crate::units::{round_secs, sum_known};
use crate::{Blame, Fault, FaultKind, Grant, Node, Reason, Record, Run, Source};

impl Run {
    /// Applies today's rules to the record. One that today's gpuacct stored stays as it is.
    pub fn correct(&mut self) {
        if self.source != Source::Gpuacct {
            return;
        }
        self.record.cap_busy_time();
        self.record.add_lost_gpus();
        self.record.gpuacct.faults.sort();
        let details = &mut self.record.gpuacct;
        // Only the last row of a resized job is listed, and that is not all that the job had.
        details.resized |=
            self.booking.nodes.is_some_and(|nodes| (1..details.nodes).contains(&nodes));
        self.record.expect_nodes(self.booking.nodes.unwrap_or_default());
        if let Some(grant) = self.grant().filter(|_| !self.record.gpuacct.resized) {
            self.record.settle(&grant);
        }
    }

    /// Gives `None` for a job that has not ended, or whose times are not listed.
    fn grant(&self) -> Option<Grant> {
        let held_secs = self.job.end?.saturating_sub(self.job.start?).max(0) as u64;
        let stored = self.record.gpuacct.suspendedsecs;
        let by_slurm = self.booking.elapsed_secs.map(|secs| held_secs.saturating_sub(secs));
        let suspended_secs = stored.or(by_slurm).unwrap_or_default().min(held_secs);
        let secs = held_secs - suspended_secs;
        let gpus = self.booking.gpus.filter(|&gpus| gpus > 0 && !self.booking.has_shards());
        let gpu_secs = gpus.map(|gpus| gpus.saturating_mul(secs));
        Some(Grant { nodes: 0, gpus, gpu_secs, secs, suspended_secs, resized: false })
    }
}

impl Record {
    /// The driver gives each of several processes on a GPU nearly all of its utilisation, but a GPU
    /// can't be busy for longer than it was held. Nodes of version 1 added those up.
    pub(crate) fn cap_busy_time(&mut self) {
        let mut excess_ms = 0_u64;
        for node in &mut self.gpuacct.per_node {
            for gpu in &mut node.per_gpu {
                let Some((busy, held)) = gpu.busy_ms.zip(gpu.held_ms) else { continue };
                // A smaller excess is rounding, or the lag of a sample.
                if busy > held.saturating_add(held / 100 + 1500) {
                    gpu.busy_ms = Some(held);
                    node.busy_ms = node.busy_ms.map(|ms| ms.saturating_sub(busy - held));
                    excess_ms = excess_ms.saturating_add(busy - held);
                }
            }
        }
        let details = &self.gpuacct;
        let left = self.gpusecs.map(|secs| secs.saturating_sub(round_secs(excess_ms)));
        let by_nodes =
            || sum_known(details.per_node.iter().map(|node| node.busy_ms)).map(round_secs);
        let left = if excess_ms > 0 && !details.truncated { left.and(by_nodes()) } else { left };
        let lacks_held_time = |node: &Node| node.busy_ms > Some(0) && node.held_ms.is_none();
        let held = details.heldsecs.filter(|_| !details.per_node.iter().any(lacks_held_time));
        self.gpusecs = left.map(|secs| secs.min(held.unwrap_or(secs)));
        let busiest = details.per_node.iter().filter_map(|node| node.busy_ms).max();
        let busiest = busiest.map(round_secs).filter(|_| excess_ms > 0 && !details.truncated);
        self.maxgpusecs = self.maxgpusecs.and(busiest.or(self.maxgpusecs).min(self.gpusecs));
    }

    /// Version 1 noted a GPU that was lost before the job only as a reason, and not as a fault.
    pub(crate) fn add_lost_gpus(&mut self) {
        let details = &mut self.gpuacct;
        let is_loss = |kind| matches!(kind, FaultKind::GpuLost | FaultKind::ResetRequired);
        let is_noted = details.faults.iter().any(|fault| is_loss(fault.kind));
        if is_noted || !details.reasons.contains_key(&Reason::GpuLost) {
            return;
        }
        let node = details.per_node.iter().find(|node| node.reasons.contains(&Reason::GpuLost));
        let node = node.map_or("a node", |node| &node.name).to_owned();
        let time = details.start.unwrap_or_default();
        details.faults.insert(0, Fault::of_node(Blame::Hardware, FaultKind::GpuLost, time, node));
    }
}
