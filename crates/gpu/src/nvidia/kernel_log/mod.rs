//! Faults from the kernel's log. The gravest ones often never reach NVML's listener, and only the
//! log gives a severity.

mod instances;
mod logged;
mod message;
#[cfg(test)]
mod tests;

use gpuacct_record::{Fault, FaultKind, NodeUsage, Severity, xid_has_severity};
use serde::{Deserialize, Serialize};

use self::logged::{Event, Logged};
use self::message::Message;

const MAX_KEPT: usize = 64;
/// The driver logs one error once for each channel. Lines this close together count as one.
const BURST_SECS: i64 = 2;
const PROGRAM_ENDED: u64 = 45;
const FELL_OFF_BUS: u64 = 79;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LoggedXids {
    entries: Vec<Logged>,
    /// The GPU that a message of several lines began with, and when.
    #[serde(skip)]
    subject: Option<(String, i64)>,
}

pub struct LoggedFailure {
    /// The GPU's address, as a ticket has it.
    pub pci: String,
    /// It names neither the node nor the GPU's index.
    pub fault: Fault,
    /// When it was last logged.
    pub last: i64,
}

impl LoggedXids {
    /// Takes a record of /dev/kmsg, and returns whether it told of a fault.
    pub fn add(&mut self, record: &str, now: i64) -> bool {
        let Some(event) = message::parse(record).and_then(|message| self.event(message, now))
        else {
            return false;
        };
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

    fn event(&mut self, message: Message, now: i64) -> Option<Event> {
        let of = |pci, xid, kind| Event { pci, xid, kind, severity: None, instance: None };
        let lost = |pci| of(pci, FELL_OFF_BUS, Some(FaultKind::GpuLost));
        Some(match message {
            Message::Xid { pci, instance, code, severity } => {
                Event { severity, instance, ..of(pci, code, None) }
            }
            Message::Aborted { pci, instance, cause } if xid_has_severity(cause) => {
                Event { severity: Some(Severity::Aborted), instance, ..of(pci, cause, None) }
            }
            Message::Aborted { pci, instance, .. } => {
                Event { instance, ..of(pci, PROGRAM_ENDED, None) }
            }
            Message::Sxid { code, severity } => {
                Event { severity, ..of(String::new(), code, Some(FaultKind::Nvswitch)) }
            }
            Message::FellOffBus { pci } => lost(pci),
            Message::AboutGpu { pci } => {
                self.subject = Some((pci, now));
                return None;
            }
            Message::ThatGpuFellOffBus => {
                lost(self.subject.take().filter(|(_, at)| now - at <= BURST_SECS)?.0)
            }
        })
    }

    /// Lists the failures of all the node's GPUs, whichever job has them.
    pub fn failures(&self) -> impl Iterator<Item = LoggedFailure> {
        let of_gpus = self.entries.iter().filter(|logged| !logged.event.pci.is_empty());
        let failures = of_gpus.map(|logged| LoggedFailure {
            pci: format!("{}.0", logged.event.pci),
            fault: logged.fault(""),
            last: logged.last,
        });
        failures.filter(|failure| failure.fault.is_hardware_failure())
    }

    /// Adds the faults of the job's GPUs and of the node's switches. One that the listener heard too
    /// counts once. What the log shows to be another MIG instance's is taken away.
    pub fn add_to(&self, usage: &mut NodeUsage) {
        let NodeUsage { node, course, faults, .. } = usage;
        let is_switch = |logged: &&Logged| logged.event.kind == Some(FaultKind::Nvswitch);
        faults.extend(self.entries.iter().filter(is_switch).map(|logged| logged.fault(&node.name)));
        for (nth, gpu) in node.per_gpu.iter().enumerate() {
            // A job may have several instances of one GPU.
            if node.per_gpu[..nth].iter().any(|earlier| earlier.index == gpu.index) {
                continue;
            }
            let tickets = || course.tickets.iter().filter(|ticket| ticket.gpu == gpu.index);
            let pci = tickets().find_map(|ticket| ticket.pci.as_deref()?.split('.').next());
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

/// The log's account of an error replaces NVML's, which may still have the earlier time.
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
