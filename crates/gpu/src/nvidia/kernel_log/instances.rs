//! Which of a partitioned GPU's faults are those of a job that has some of its MIG instances.

use gpuacct_record::{Blame, Fault, FaultKind, Harm, xid_hits_whole_gpu};

use crate::logged::Logged;

const CONTAINED: u64 = 94;
const UNCONTAINED: u64 = 95;

/// `own` has the numbers of the job's instances, as far as they are known. `logged` is all that the
/// kernel has said of the GPU.
pub fn keep_own(faults: &mut Vec<Fault>, own: &[Option<u32>], logged: &[&Logged]) {
    let is_own = |instance: Option<u32>| instance.is_some() && own.contains(&instance);
    let is_others =
        |instance: Option<u32>| instance.is_some() && !is_own(instance) && !own.contains(&None);
    let was_spoilt = faults.iter().any(|fault| {
        fault.xid == Some(UNCONTAINED) || (fault.xid == Some(CONTAINED) && is_own(fault.instance))
    });
    let was_contained_elsewhere = |time: i64| {
        let contained = logged.iter().filter(|logged| logged.event.xid == CONTAINED);
        contained
            .filter(|logged| logged.is_near(time))
            .any(|logged| is_others(logged.event.instance))
    };
    faults.retain_mut(|fault| {
        if fault.xid.is_some_and(|xid| xid_hits_whole_gpu(xid, fault.severity)) {
            fault.instance = None;
            return true;
        }
        if is_own(fault.instance) || is_others(fault.instance) {
            return is_own(fault.instance);
        }
        // The whole GPU counts and reports the memory error that one instance then runs into.
        let is_memory_error =
            fault.kind == FaultKind::EccUncorrected || matches!(fault.xid, Some(48 | 171 | 172));
        if is_memory_error && !was_spoilt && was_contained_elsewhere(fault.time) {
            return false;
        }
        let is_confined = fault.xid == Some(CONTAINED) || fault.instance.is_some();
        fault.bystander = is_confined && fault.is_hardware_failure();
        // A program's error, or the notice that one was killed, may be another job's.
        let is_notice = fault.harm() == Harm::Corrected && fault.blame != Blame::Hardware;
        fault.harm() != Harm::Application && !is_notice
    });
}
