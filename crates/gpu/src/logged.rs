//! One error of the kernel's log, with all its repeats.

use gpuacct_record::{Blame, Fault, FaultKind, Severity};
use serde::{Deserialize, Serialize};

/// A driver logs one error several times. Lines this close together count as one.
pub const BURST_SECS: i64 = 2;
/// What follows from an error is noticed within this time, by the log or by a counter.
const AFTERMATH_SECS: i64 = 40;

/// The GPU that a message of several lines began with, and when.
pub type Subject = Option<(String, i64)>;

#[derive(Serialize, Deserialize)]
pub struct Logged {
    #[serde(flatten)]
    pub event: Event,
    pub first: i64,
    pub last: i64,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The GPU's address without its function, such as `0000:cb:00`. It is empty for an NVSwitch.
    pub pci: String,
    /// This is 0 where the driver numbers no errors.
    pub xid: u64,
    /// This is absent for an Xid.
    pub kind: Option<FaultKind>,
    pub severity: Option<Severity>,
    pub instance: Option<u32>,
    /// Its driver also serves the graphics in CPUs, which no job is given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_graphics: bool,
}

impl Logged {
    pub fn fault(&self, node: &str) -> Fault {
        let Event { xid, kind, severity, instance, .. } = self.event;
        let of_kind = |kind| Fault::of_node(Blame::Hardware, kind, self.first, node.to_owned());
        let fault = match kind {
            None => Fault::of_xid(xid, severity, self.first, node.to_owned()),
            Some(kind @ FaultKind::Nvswitch) => {
                Fault { sxid: Some(xid), severity, bystander: true, ..of_kind(kind) }
            }
            Some(kind @ FaultKind::GpuReset) => Fault { blame: Blame::Unclear, ..of_kind(kind) },
            Some(kind) => of_kind(kind),
        };
        Fault { instance, count: self.count, ..fault }
    }

    /// Whether this says again what another entry of the same GPU says better.
    pub fn is_part_of(&self, other: &Self) -> bool {
        let (this, other) = (&self.event, &other.event);
        this.xid == other.xid
            && match (this.severity, other.severity) {
                (Some(Severity::Nonfatal), Some(Severity::Aborted)) => true,
                (Some(Severity::Aborted), Some(Severity::Fatal)) => true,
                _ => this.kind.is_some() && other.kind.is_none(),
            }
    }

    pub fn is_near(&self, time: i64) -> bool {
        (self.first - AFTERMATH_SECS..=self.last + AFTERMATH_SECS).contains(&time)
    }
}
