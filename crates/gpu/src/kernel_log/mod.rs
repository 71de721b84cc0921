//! The faults that the kernel has logged, of any vendor's GPUs.

#[cfg(test)]
mod tests;

use gpuacct_record::{Fault, FaultKind, Gpu, NodeUsage};
use serde::{Deserialize, Serialize};

use crate::logged::{BURST_SECS, Logged, Subject};
use crate::nvidia::kernel_log::{FELL_OFF_BUS, instances};
use crate::vendors;

const MAX_KEPT: usize = 64;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LoggedFaults {
    entries: Vec<Logged>,
    #[serde(skip)]
    subject: Subject,
}

pub struct LoggedFailure {
    /// The GPU's address, as a ticket has it.
    pub pci: String,
    /// It names neither the node nor the GPU's index.
    pub fault: Fault,
    /// When it was last logged.
    pub last: i64,
    /// It counts only if the address is known to be that of a GPU of the node.
    pub may_be_graphics: bool,
}

impl LoggedFaults {
    /// Takes a record of /dev/kmsg, and returns whether it told of a fault.
    pub fn add(&mut self, record: &str, now: i64) -> bool {
        let event =
            |text| vendors::ALL.iter().find_map(|one| one.event(text, now, &mut self.subject));
        let Some(event) = kernels_own(record).and_then(event) else { return false };
        if let Some(logged) = self.entries.iter_mut().find(|logged| logged.event == event) {
            logged.count += u64::from(now - logged.last > BURST_SECS);
            logged.last = now;
            return true;
        }
        self.entries.push(Logged { event, first: now, last: now, count: 1 });
        // A storm of harmless messages must leave room for the failure that follows it.
        if self.entries.len() > MAX_KEPT {
            self.entries.sort_by_cached_key(|logged| (logged.fault("").harm(), logged.first));
            self.entries.pop();
        }
        true
    }

    /// Lists the failures of all the node's GPUs, whichever job has them.
    pub fn failures(&self) -> impl Iterator<Item = LoggedFailure> {
        let of_gpus = self.entries.iter().filter(|logged| !logged.event.pci.is_empty());
        let failures = of_gpus.map(|logged| LoggedFailure {
            pci: format!("{}.0", logged.event.pci),
            fault: logged.fault(""),
            last: logged.last,
            may_be_graphics: logged.event.may_be_graphics,
        });
        failures.filter(|failure| failure.fault.is_hardware_failure())
    }

    /// Adds the faults of the job's GPUs and of the node's switches. One that the listener heard too
    /// counts once. What the log shows to be another MIG instance's is taken away.
    pub fn add_to(&self, usage: &mut NodeUsage) {
        let NodeUsage { node, course, faults, .. } = usage;
        let is_switch = |logged: &&Logged| logged.event.kind == Some(FaultKind::Nvswitch);
        faults.extend(self.entries.iter().filter(is_switch).map(|logged| logged.fault(&node.name)));
        let tickets_of = |index| course.tickets.iter().filter(move |ticket| ticket.gpu == index);
        let pci_of =
            |index| tickets_of(index).find_map(|ticket| ticket.pci.as_deref()?.split('.').next());
        for (nth, gpu) in node.per_gpu.iter().enumerate() {
            let (tickets, pci) = (|| tickets_of(gpu.index), pci_of(gpu.index));
            // A job may have several instances or partitions of one GPU.
            let is_same = |earlier: &Gpu| {
                earlier.index == gpu.index || (pci.is_some() && pci_of(earlier.index) == pci)
            };
            if node.per_gpu[..nth].iter().any(is_same) {
                continue;
            }
            let of_gpu = || self.entries.iter().filter(|logged| Some(&*logged.event.pci) == pci);
            let mut of_job: Vec<_> =
                faults.extract_if(.., |fault| fault.gpu == Some(gpu.index)).collect();
            let logged = of_gpu().filter(|logged| !of_gpu().any(|other| logged.is_part_of(other)));
            let logged = logged.map(|logged| Fault {
                gpu: Some(gpu.index),
                shared: gpu.shared,
                ..logged.fault(&node.name)
            });
            merge(&mut of_job, logged.collect());
            if gpu.is_mig() {
                let own: Vec<_> = tickets().map(|ticket| ticket.instance).collect();
                instances::keep_own(&mut of_job, &own, &of_gpu().collect::<Vec<_>>());
            }
            faults.append(&mut of_job);
        }
    }
}

/// Gives the text of a record such as `4,812,5090,-;text`. Only the kernel itself writes with
/// facility 0, so no process can forge such a line.
fn kernels_own(record: &str) -> Option<&str> {
    let (prefix, text) = record.split_once(';')?;
    (prefix.split(',').next()?.parse::<u32>().ok()? >> 3 == 0).then_some(text)
}

/// The log's account of an error replaces the driver's, which may still have the earlier time.
fn merge(heard: &mut Vec<Fault>, mut logged: Vec<Fault>) {
    if heard.iter().any(|fault| fault.xid == Some(FELL_OFF_BUS)) {
        logged.retain(|fault| fault.kind != FaultKind::GpuLost);
    }
    heard.retain(|heard| {
        let is_same = |fault: &&mut Fault| {
            (fault.kind, fault.xid) == (heard.kind, heard.xid)
                && heard.instance.zip(fault.instance).is_none_or(|(one, other)| one == other)
        };
        let mut same: Vec<_> = logged.iter_mut().filter(is_same).collect();
        if let [only] = &mut same[..] {
            only.count = only.count.max(heard.count);
            (only.instance, only.shared) = (only.instance.or(heard.instance), heard.shared);
        }
        let Some(first) = same.into_iter().min_by_key(|fault| fault.time) else { return true };
        first.time = first.time.min(heard.time);
        false
    });
    heard.append(&mut logged);
}
