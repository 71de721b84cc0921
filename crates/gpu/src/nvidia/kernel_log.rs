//! Xid errors from the kernel's log. The gravest ones often never reach NVML's listener.

use gpuacct_record::{Blame, Fault, FaultKind, Harm, NodeUsage};
use serde::{Deserialize, Serialize};

const MAX_KEPT: usize = 64;
/// The driver logs one error once for each channel. Lines this close together count as one.
const BURST_SECS: i64 = 2;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
pub struct LoggedXids(Vec<Logged>);

#[derive(Serialize, Deserialize)]
struct Logged {
    /// The GPU's address without its function, such as `0000:cb:00`.
    pci: String,
    xid: u64,
    first: i64,
    last: i64,
    count: u64,
}

impl LoggedXids {
    /// Takes a record of /dev/kmsg, such as `4,812,5090,-;NVRM: Xid (PCI:0000:cb:00): 79, pid=7`.
    /// Returns whether it told of an Xid.
    pub fn add(&mut self, record: &str, now: i64) -> bool {
        let Some((pci, xid)) = parse(record) else { return false };
        let has_room = self.0.len() < MAX_KEPT;
        match self.0.iter_mut().find(|logged| logged.pci == pci && logged.xid == xid) {
            Some(logged) => {
                logged.count += u64::from(now - logged.last > BURST_SECS);
                logged.last = now;
            }
            None if has_room => self.0.push(Logged { pci, xid, first: now, last: now, count: 1 }),
            None => {}
        }
        true
    }

    /// Adds those of the job's GPUs. One that the listener heard too counts once.
    pub fn add_to(&self, usage: &mut NodeUsage) {
        for logged in &self.0 {
            let is_at = |pci: &String| {
                pci.strip_prefix(&logged.pci).is_some_and(|rest| rest.starts_with('.'))
            };
            let ticket =
                usage.course.tickets.iter().find(|ticket| ticket.pci.as_ref().is_some_and(is_at));
            let Some(gpu) = usage
                .node
                .per_gpu
                .iter()
                .find(|gpu| ticket.is_some_and(|ticket| ticket.gpu == gpu.index))
            else {
                continue;
            };
            let fault = Fault {
                gpu: Some(gpu.index),
                xid: Some(logged.xid),
                count: logged.count,
                shared: gpu.shared,
                ..Fault::of_node(
                    Blame::for_xid(logged.xid),
                    FaultKind::Xid,
                    logged.first,
                    usage.node.name.clone(),
                )
            };
            // A program's error on a partitioned GPU may be that of another instance's job.
            let may_be_others = gpu.is_mig() && fault.harm() > Harm::Driver;
            match usage
                .faults
                .iter_mut()
                .find(|heard| (heard.gpu, heard.xid) == (fault.gpu, fault.xid))
            {
                _ if may_be_others => {}
                Some(heard) => heard.count = heard.count.max(fault.count),
                None => usage.faults.push(fault),
            }
        }
    }
}

fn parse(record: &str) -> Option<(String, u64)> {
    let (prefix, text) = record.split_once(';')?;
    // Only the kernel itself writes with facility 0, so no process can forge such a line.
    prefix.split(',').next()?.parse::<u32>().ok().filter(|priority| priority >> 3 == 0)?;
    let (place, rest) = text.strip_prefix("NVRM: Xid (")?.split_once("): ")?;
    let pci = place.trim_start_matches("PCI:").split([' ', '.']).next()?;
    Some((pci.to_lowercase(), rest.split(',').next()?.trim().parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_own_xid_lines_are_read() {
        let read = |record| parse(record).map(|(pci, xid)| format!("{pci} {xid}"));
        assert_eq!(
            read("4,812,5090,-;NVRM: Xid (PCI:0000:CB:00): 109, pid=7").unwrap(),
            "0000:cb:00 109"
        );
        assert_eq!(
            read("4,1,2,-;NVRM: Xid (PCI:0009:01:00 GPU-I:05): 31, pid=7").unwrap(),
            "0009:01:00 31"
        );
        assert_eq!(read("12,1,2,-;NVRM: Xid (PCI:0000:cb:00): 79, from a process"), None);
        assert_eq!(
            read("6,1,2,-;a.out[7]: ;NVRM: Xid (PCI:0000:cb:00): 79, a program's name"),
            None
        );
    }
}
