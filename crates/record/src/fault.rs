//! Things that went wrong during a job, and whose fault they were.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::is_false;

/// Faults sort by their harm, so that those that matter most are the last to be dropped.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Fault {
    pub blame: Blame,
    pub kind: FaultKind,
    /// When it was first seen, in epoch seconds.
    pub time: i64,
    pub node: String,
    /// The GPU's index, as in `per_node`.
    pub gpu: Option<u32>,
    pub xid: Option<u64>,
    pub count: u64,
    /// The GPU was shared then, so another job may have caused it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    Hardware,
    Application,
    /// It is the driver's, or follows from another fault, or is not in NVIDIA's catalogue.
    #[serde(other)]
    Unclear,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FaultKind {
    GpuLost,
    Xid,
    EccUncorrected,
    OomKill,
    RemappedRows,
    NvlinkErrors,
    EccCorrected,
    PcieReplays,
    /// The node's IMEX domain did not come up.
    ImexDown,
    /// gpuacct was to start or stop the IMEX service, and could not.
    ImexFailed,
    /// The driver refused the GPU until it is reset.
    ResetRequired,
    /// The job lacked the device through which it would reach its IMEX domain.
    ImexNoChannel,
    /// A link of the node's network went down.
    LinkDown,
    /// A link of the fast network spoilt packets, which were then sent again.
    LinkErrors,
    /// A kind that a later version gave.
    #[serde(other)]
    Other,
}

/// What a fault did to the job, the gravest first. It is worked out when a record is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Harm {
    /// The hardware failed under the job.
    Hardware,
    /// The driver or the firmware failed. That is neither the user's fault nor the GPU's.
    Driver,
    Application,
    Unclear,
    /// The hardware put it right, and the job went on.
    Corrected,
}

impl Fault {
    /// Makes a fault that happened once, to no GPU in particular.
    pub fn of_node(blame: Blame, kind: FaultKind, time: i64, node: String) -> Self {
        Self { blame, kind, time, node, gpu: None, xid: None, count: 1, shared: false }
    }

    /// The corrected Xids are those that NVIDIA's catalogue says to ignore. A remapping that fails
    /// and a link error that can't be retried each raise an Xid of their own.
    pub fn harm(&self) -> Harm {
        use FaultKind::{EccCorrected, LinkErrors, NvlinkErrors, PcieReplays, RemappedRows};
        match (self.kind, self.xid, self.blame) {
            (EccCorrected | PcieReplays | NvlinkErrors | RemappedRows | LinkErrors, ..) => {
                Harm::Corrected
            }
            (_, Some(63 | 92 | 121 | 157 | 160 | 161), _) => Harm::Corrected,
            (_, Some(110 | 119 | 120), _) => Harm::Driver,
            (.., Blame::Hardware) => Harm::Hardware,
            (.., Blame::Application) => Harm::Application,
            (.., Blame::Unclear) => Harm::Unclear,
        }
    }

    /// Whether the GPU, its firmware or its driver failed the job.
    pub fn is_hardware_failure(&self) -> bool {
        self.harm() <= Harm::Driver
    }

    /// Whether the job's GPUs may be idle through no fault of its own.
    pub fn may_stop_work(&self) -> bool {
        !matches!(self.harm(), Harm::Application | Harm::Corrected)
    }

    /// Names the fault's harm, as the command and Prometheus show it under `blame`.
    pub fn blame_name(&self) -> &'static str {
        self.harm().into()
    }
}

impl Ord for Fault {
    fn cmp(&self, other: &Self) -> Ordering {
        // An out-of-memory kill comes before the program's Xids, of which there can be many.
        let rank =
            |fault: &Self| (fault.harm(), fault.kind != FaultKind::OomKill, fault.kind, fault.time);
        let rest = |fault: &Self| (fault.gpu, fault.xid, fault.count, fault.shared, fault.blame);
        (rank(self), &self.node, rest(self)).cmp(&(rank(other), &other.node, rest(other)))
    }
}

impl PartialOrd for Fault {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FaultKind {
    /// Names the kind as the record does.
    pub fn name(self) -> String {
        self.to_string()
    }
}

impl Blame {
    /// Follows NVIDIA's Xid catalogue. The application's are those for which it says to check the
    /// program, and 13, 31 and 43. The hardware's are memory, bus, link and power errors, and those
    /// that call for a reset of the GPU, but for 155, which software raises.
    pub fn for_xid(xid: u64) -> Self {
        match xid {
            11 | 13 | 25 | 31 | 32 | 37 | 43 | 69 | 80 => Self::Application,
            46 | 48 | 54 | 62..=64 | 74 | 79 | 92 | 94 | 95 | 109 | 110 | 119..=121 => {
                Self::Hardware
            }
            136 | 140 | 143..=150 | 156..=158 | 160 | 161 | 167..=169 | 171 | 172 => Self::Hardware,
            _ => Self::Unclear,
        }
    }
}

/// Says what NVIDIA's driver means by an Xid. The words fit after "Xid 79 means that".
pub fn xid_meaning(xid: u64) -> &'static str {
    match xid {
        46 => "the GPU stopped answering",
        48 | 171 | 172 => "the GPU's memory had an error that it could not correct",
        54 => "a power cable of the GPU is not connected",
        62 => "a controller inside the GPU halted",
        64 => "the GPU could not replace a faulty part of its memory",
        74 | 144..=150 => "an NVLink between GPUs failed",
        79 => "the GPU fell off the bus",
        94 | 95 | 140 => "a memory error in the GPU spoilt a program's data",
        109 => "the GPU hung while it switched between programs",
        110 => "the GPU's firmware reported a security fault",
        119 => "the GPU's firmware did not answer",
        120 => "the GPU's firmware failed",
        143 => "the GPU could not be started",
        _ => "the GPU failed, and needs a reset",
    }
}
