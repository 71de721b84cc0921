//! Which of a node's GPUs count as failed, and when they no longer do. It does no I/O.

use gpuacct_gpu::kernel_log::LoggedFailure;
use gpuacct_gpu::{Condition, Error};
use gpuacct_protocol::failed::{FailedGpu, FailedGpus};
use gpuacct_record::{Blame, Fault, FaultKind, Ticket};
use serde::{Deserialize, Serialize};

use crate::drain::Drain;
use crate::this_node::ThisNode;

/// A GPU may have been reset unnoticed since an older line of the kernel's log. Such a line counts
/// only if the driver still shows that something is wrong.
const FRESH_LINE_SECS: i64 = 3600;
/// A reset shows only while the energy counter is below its value at the last survey.
const SURVEY_EVERY_MS: u64 = 3_600_000;
const MAX_JOBS: usize = 16;

/// All of a node's GPUs at one moment, in the driver's order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub gpus: Vec<Condition>,
    /// The node's uptime when the survey began.
    pub uptime_ms: u64,
}

/// This is kept on the node's disk, so a field may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub v: u32,
    pub node: ThisNode,
    boot: String,
    /// Each GPU as it last answered, since a lost one no longer tells its serial number.
    gpus: Vec<Condition>,
    is_surveyed: bool,
    /// The uptime of the latest news. A survey from before it may show a GPU as it no longer is.
    uptime_ms: u64,
    /// The number of the last record that was read in the kernel's log, and when.
    pub log_read: Option<(Option<u64>, i64)>,
    pub failed: Vec<Entry>,
    pub changed_ms: i64,
    /// These relays have the list as it is now.
    pub relays_told: Vec<String>,
    /// The addresses of the GPUs that the last survey found reset or replaced.
    #[serde(skip)]
    renewed: Vec<String>,
    /// The indices of those that it found ailing or silent.
    #[serde(skip)]
    ailing: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub gpu: FailedGpu,
    /// The driver has refused it, so an answer shows that it was reset.
    was_refused: bool,
    was_reset: bool,
    /// The node has booted since, and the driver has not been asked yet.
    pub is_in_doubt: bool,
    pub drain: Option<Drain>,
    pub mailed: Vec<String>,
    pub is_passed_on: bool,
    /// How often a mail has run out of time, and when the next one may be tried.
    pub slow_mails: (u32, i64),
}

impl Entry {
    /// Whether the GPU sits where the failed one did. `index` is the GPU's, if that is known.
    fn is_at(&self, gpu: &Condition, index: Option<u32>) -> bool {
        match self.gpu.ticket.pci.as_ref().zip(gpu.ticket.pci.as_ref()) {
            Some((own, other)) => own == other,
            None => index.is_some() && self.gpu.fault.gpu == index,
        }
    }

    fn is_of(&self, gpu: &Condition, index: Option<u32>) -> bool {
        match self.gpu.uuid.as_ref().zip(gpu.uuid.as_ref()).filter(|_| !gpu.goes_by_address) {
            Some((own, other)) => own == other,
            None => self.is_at(gpu, index),
        }
    }

    /// What the GPU no longer tells stays as it was.
    fn learn(&mut self, gpu: &Condition, index: Option<u32>) {
        let FailedGpu { fault, ticket, uuid, model, .. } = &mut self.gpu;
        let (new, old) = (gpu.ticket.clone(), std::mem::take(ticket));
        fault.gpu = index.or(fault.gpu);
        *ticket = Ticket {
            node: fault.node.clone(),
            gpu: index.unwrap_or(old.gpu),
            serial: new.serial.or(old.serial),
            pci: new.pci.or(old.pci),
            driver: new.driver.or(old.driver),
            vbios: new.vbios.or(old.vbios),
            recovery: new.recovery.or(old.recovery),
            ..new
        };
        (*uuid, *model) = (gpu.uuid.clone().or(uuid.take()), gpu.model.clone().or(model.take()));
        self.was_refused |= refusal(gpu).is_some();
    }
}

fn refusal(gpu: &Condition) -> Option<FaultKind> {
    match gpu.error {
        Some(Error::Lost) => Some(FaultKind::GpuLost),
        Some(Error::ResetRequired) => Some(FaultKind::ResetRequired),
        _ => None,
    }
}

impl Memory {
    pub fn list(&self) -> FailedGpus {
        let gpus = self.failed.iter().map(|entry| entry.gpu.clone()).collect();
        FailedGpus { changed_ms: self.changed_ms, gpus }
    }

    /// Takes the kernel's id of the present boot.
    pub fn note_boot(&mut self, boot: &str) {
        if self.boot != boot {
            (self.boot, self.is_surveyed, self.uptime_ms) = (boot.to_owned(), false, 0);
            self.log_read = None;
            self.gpus.iter_mut().for_each(|gpu| (gpu.energy_mj, gpu.uncorrected) = (None, None));
            for entry in &mut self.failed {
                (entry.was_reset, entry.is_in_doubt) = (true, true);
            }
        }
    }

    pub fn is_survey_due(&self, uptime_ms: u64) -> bool {
        !self.is_surveyed || uptime_ms.saturating_sub(self.uptime_ms) >= SURVEY_EVERY_MS
    }

    pub fn add_survey(&mut self, Survey { gpus, uptime_ms }: &Survey, now: i64) {
        if *uptime_ms < self.uptime_ms {
            return;
        }
        (self.uptime_ms, self.is_surveyed) = (*uptime_ms, true);
        // Indices shift when a GPU is gone from the list.
        let fits = gpus.len() == self.gpus.len();
        let complete = |gpu: &Condition| match self.gpus.get(gpu.ticket.gpu as usize) {
            Some(known) if gpu.uuid.is_none() && fits => Condition {
                ticket: Ticket { recovery: None, ..known.ticket.clone() },
                error: gpu.error.clone(),
                ..known.clone()
            },
            _ => gpu.clone(),
        };
        let gpus: Vec<_> = gpus.iter().map(complete).collect();
        let is_renewed = |gpu: &&Condition| {
            let known = self.at(gpu.ticket.pci.as_deref()).filter(|known| known.uuid.is_some());
            let energies = known.and_then(|known| known.energy_mj).zip(gpu.energy_mj);
            known.is_some_and(|known| known.uuid != gpu.uuid && !gpu.goes_by_address)
                || energies.is_some_and(|(before, now)| now < before)
        };
        self.renewed =
            gpus.iter().filter(is_renewed).filter_map(|gpu| gpu.ticket.pci.clone()).collect();
        let ailing = gpus.iter().filter(|gpu| gpu.is_ailing() || gpu.is_silent);
        self.ailing = ailing.map(|gpu| gpu.ticket.gpu).collect();

        let mut failed = std::mem::take(&mut self.failed);
        failed.retain_mut(|entry| self.has_still_failed(entry, &gpus));
        self.failed = failed;
        for gpu in &gpus {
            let asked = gpu.ticket.asks_for_reset().then_some(FaultKind::ResetRequired);
            let counted = self.has_new_errors(gpu).then_some(FaultKind::EccUncorrected);
            if let Some(kind) = refusal(gpu).or(asked).or(counted) {
                let fault = Fault::of_node(Blame::Hardware, kind, now, String::new());
                self.add(Fault { gpu: Some(gpu.ticket.gpu), ..fault }, gpu);
            }
        }
        // A count that can't be read for a while, as during a reset, is compared later.
        let with_count = |gpu: &Condition| Condition {
            uncorrected: gpu.uncorrected.or_else(|| self.last_count(gpu)),
            ..gpu.clone()
        };
        self.gpus = gpus.iter().map(with_count).collect();
    }

    fn last_count(&self, gpu: &Condition) -> Option<u64> {
        self.at(gpu.ticket.pci.as_deref())?.uncorrected
    }

    fn has_new_errors(&self, gpu: &Condition) -> bool {
        self.last_count(gpu).zip(gpu.uncorrected).is_some_and(|(before, now)| now > before)
    }

    fn has_still_failed(&self, entry: &mut Entry, gpus: &[Condition]) -> bool {
        entry.is_in_doubt = false;
        let Some(gpu) = gpus.iter().find(|gpu| entry.is_of(gpu, Some(gpu.ticket.gpu))) else {
            let mut answering = gpus.iter().filter(|gpu| gpu.error.is_none());
            let is_replaced = answering.any(|gpu| entry.is_at(gpu, Some(gpu.ticket.gpu)));
            // It is missing from the driver's list, where its index may be another GPU's now.
            entry.gpu.fault.gpu.take_if(|index| (*index as usize) < gpus.len());
            return !is_replaced;
        };
        if gpu.error.is_none() {
            let has_stopped_asking = entry.gpu.ticket.asks_for_recovery()
                && gpu.ticket.recovery.as_deref() == Some("none");
            let is_renewed = gpu.ticket.pci.as_ref().is_some_and(|pci| self.renewed.contains(pci));
            entry.was_reset |= entry.was_refused || has_stopped_asking || is_renewed;
        }
        entry.learn(gpu, Some(gpu.ticket.gpu));
        gpu.error.is_some() || !entry.was_reset || gpu.ticket.asks_for_recovery()
    }

    /// Takes a fault that a job's watcher has seen. `gpu` is the GPU at the job's last reading.
    pub fn add_fault(&mut self, fault: &Fault, gpu: &Condition, job: &str, uptime_ms: u64) {
        self.uptime_ms = self.uptime_ms.max(uptime_ms);
        let mut gpu = gpu.clone();
        let is_it = |known: &&mut Condition| known.ticket.pci == gpu.ticket.pci;
        if let Some(known) = self.gpus.iter_mut().find(is_it).filter(|_| gpu.ticket.pci.is_some()) {
            // A job on a MIG instance knows neither, and a device cgroup may renumber its GPUs.
            gpu.uuid = gpu.uuid.or(known.uuid.clone());
            gpu.model = gpu.model.or(known.model.clone());
            gpu.ticket.gpu = known.ticket.gpu;
            (known.uuid, known.energy_mj) = (gpu.uuid.clone(), gpu.energy_mj.or(known.energy_mj));
            known.uncorrected = known.uncorrected.max(gpu.uncorrected);
        }
        let jobs =
            &mut self.add(Fault { gpu: Some(gpu.ticket.gpu), ..fault.clone() }, &gpu).gpu.jobs;
        if jobs.len() < MAX_JOBS && !jobs.iter().any(|known| known == job) {
            jobs.push(job.to_owned());
        }
    }

    /// Takes a failure that the kernel has logged since its log was last read.
    pub fn add_logged(&mut self, failure: LoggedFailure, now: i64) {
        let LoggedFailure { pci, fault, last, may_be_graphics } = failure;
        if may_be_graphics && self.at(Some(&pci)).is_none() {
            return;
        }
        // A GPU that was lost before it was first seen is the only one without an address.
        let mut unnamed = self.gpus.iter().filter(|gpu| gpu.ticket.pci.is_none());
        let only_unnamed =
            unnamed.next().filter(|gpu| gpu.error.is_some() && unnamed.next().is_none());
        let known = self.at(Some(&pci)).or(only_unnamed);
        let index = known.map(|gpu| gpu.ticket.gpu);
        let is_confirmed = index.is_some_and(|index| self.ailing.contains(&index));
        let is_fresh = now - last <= FRESH_LINE_SECS && !self.renewed.contains(&pci);
        let mut gpu =
            known.cloned().unwrap_or(Condition { is_partitioned: true, ..Condition::default() });
        gpu.ticket.pci = Some(pci);
        if !is_confirmed {
            (gpu.ticket.recovery, gpu.error) = (None, None);
        }
        if (is_fresh || is_confirmed)
            && fault.fails_whole_gpu(gpu.is_partitioned, Some(&gpu.ticket))
        {
            self.add(Fault { gpu: index, ..fault }, &gpu);
        }
    }

    fn at(&self, pci: Option<&str>) -> Option<&Condition> {
        self.gpus.iter().find(|gpu| pci.is_some() && gpu.ticket.pci.as_deref() == pci)
    }

    /// One failure shows in several ways. It keeps its first time, and its first Xid.
    fn add(&mut self, fault: Fault, gpu: &Condition) -> &mut Entry {
        let fault = Fault { node: self.node.name.clone(), shared: false, instance: None, ..fault };
        let index = fault.gpu;
        let place =
            self.failed.iter().position(|entry| entry.is_of(gpu, index)).unwrap_or_else(|| {
                let (ticket, uuid, model, jobs) = Default::default();
                self.failed.push(Entry {
                    gpu: FailedGpu { fault: fault.clone(), ticket, uuid, model, jobs },
                    was_refused: false,
                    was_reset: false,
                    is_in_doubt: false,
                    drain: None,
                    mailed: Vec::new(),
                    is_passed_on: false,
                    slow_mails: (0, 0),
                });
                self.failed.len() - 1
            });
        let entry = &mut self.failed[place];
        let known = &mut entry.gpu.fault;
        if known.xid.is_none() && fault.xid.is_some() {
            *known = Fault { time: known.time.min(fault.time), gpu: known.gpu, ..fault };
        }
        (entry.was_reset, entry.is_in_doubt) = (false, false);
        entry.learn(gpu, index);
        entry
    }
}

#[cfg(test)]
mod tests;
