//! Whether a failed NVSwitch hit a job. Every job on the node sees the failure, and the driver
//! doesn't say whose links it took.

use crate::{FaultKind, Harm, Run, State};

/// The kernel's log is read every 15 s, and a program takes a moment to run into a dead link.
const NEAR_SECS: u64 = 30;

impl Run {
    /// A job was hit if its GPUs talked over NVLink, stopped for good when the switch failed, and
    /// it then failed or hung. Only Slurm knows how it ended, so no node can decide this.
    pub(crate) fn weigh_switch_faults(&mut self) {
        let (job, details) = (&self.job, &mut self.record.gpuacct);
        let Some(last_work) = details.last_work else { return };
        let hung = (job.is(State::Timeout) || job.is(State::Cancelled))
            && job.end.is_some_and(|end| end > last_work.saturating_add_unsigned(2 * NEAR_SECS));
        let used_nvlink = details.used_gpus > Some(1)
            && details
                .each_gpu()
                .any(|(_, gpu)| gpu.pipes.as_ref().is_some_and(|pipes| pipes.nvlink_mib > Some(0)));
        if !used_nvlink || !(job.is(State::Failed) || hung) {
            return;
        }
        for fault in &mut details.faults {
            let has_failed = fault.kind == FaultKind::Nvswitch && fault.harm() == Harm::Hardware;
            fault.bystander &= !(has_failed && fault.time.abs_diff(last_work) <= NEAR_SECS);
        }
        details.faults.sort();
    }
}
