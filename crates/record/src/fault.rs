//! Things that went wrong during a job, and whose fault they were.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::is_false;
use crate::{Blame, Harm, Severity, Ticket, xid};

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
    /// The number of the MIG instance to which the error was confined.
    pub instance: Option<u32>,
    pub xid: Option<u64>,
    /// The code of an NVSwitch's error.
    pub sxid: Option<u64>,
    /// It is given for the codes that stand for both fatal and harmless errors.
    pub severity: Option<Severity>,
    pub count: u64,
    /// The GPU was shared then, so another job may have caused it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub shared: bool,
    /// It happened to hardware that several jobs have, and nothing shows that it hit this one.
    #[serde(default, skip_serializing_if = "is_false")]
    pub bystander: bool,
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
    /// One of the node's NVSwitches reported an error.
    Nvswitch,
    /// The driver tried to reset the GPU, and could not.
    ResetFailed,
    /// The driver reset the GPU. A program can bring that about, so it blames nobody.
    GpuReset,
    /// A kind that a later version gave.
    #[serde(other)]
    Other,
}

impl Fault {
    /// Makes a fault that happened once, to no GPU in particular.
    pub fn of_node(blame: Blame, kind: FaultKind, time: i64, node: String) -> Self {
        Self {
            blame,
            kind,
            time,
            node,
            gpu: None,
            instance: None,
            xid: None,
            sxid: None,
            severity: None,
            count: 1,
            shared: false,
            bystander: false,
        }
    }

    /// Makes such a fault of an Xid.
    pub fn of_xid(xid: u64, severity: Option<Severity>, time: i64, node: String) -> Self {
        let blame = xid::class(xid, severity).map_or(Blame::Unclear, |(blame, _)| blame);
        Self { xid: Some(xid), severity, ..Self::of_node(blame, FaultKind::Xid, time, node) }
    }

    /// An Xid is classed anew, so that the records of all releases are judged alike. A remapping
    /// that fails and a link error that can't be retried each raise an Xid of their own.
    pub fn harm(&self) -> Harm {
        use FaultKind::{
            EccCorrected, LinkErrors, NvlinkErrors, Nvswitch, PcieReplays, RemappedRows,
        };
        if let Some((_, harm)) = self.xid.and_then(|xid| xid::class(xid, self.severity)) {
            return harm;
        }
        match (self.kind, self.severity, self.blame) {
            (EccCorrected | PcieReplays | NvlinkErrors | RemappedRows | LinkErrors, ..) => {
                Harm::Corrected
            }
            (Nvswitch, Some(Severity::Fatal), _) => Harm::Hardware,
            (Nvswitch, Some(Severity::Nonfatal), _) => Harm::Corrected,
            (Nvswitch, ..) | (.., Blame::Unclear) => Harm::Unclear,
            (.., Blame::Hardware) => Harm::Hardware,
            (.., Blame::Application) => Harm::Application,
        }
    }

    /// Whether the GPU, its firmware or its driver failed the job.
    pub fn is_hardware_failure(&self) -> bool {
        self.harm() <= Harm::Driver && !self.bystander
    }

    /// Whether a whole GPU has failed, so that the next job must not get it. An error that may be
    /// confined to one program or MIG instance counts only if the driver asks for a reset.
    pub fn fails_whole_gpu(&self, is_partitioned: bool, ticket: Option<&Ticket>) -> bool {
        let is_confined = match (self.kind, self.xid) {
            (kind, _) if kind.is_loss() => false,
            (FaultKind::EccUncorrected, _) => is_partitioned,
            (FaultKind::Xid, Some(xid)) => {
                let has_instances = is_partitioned || self.instance.is_some();
                xid::may_be_contained(xid)
                    || (has_instances && !xid::xid_hits_whole_gpu(xid, self.severity))
            }
            _ => return false,
        };
        self.harm() <= Harm::Driver && (!is_confined || ticket.is_some_and(Ticket::asks_for_reset))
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
        let rank = |fault: &Self| {
            let is_lesser =
                (!fault.is_hardware_failure(), fault.harm(), fault.kind != FaultKind::OomKill);
            (is_lesser, fault.kind, fault.time)
        };
        let rest = |fault: &Self| {
            let details = (fault.instance, fault.sxid, fault.severity, fault.bystander);
            (fault.gpu, fault.xid, fault.count, fault.shared, fault.blame, details)
        };
        (rank(self), &self.node, rest(self)).cmp(&(rank(other), &other.node, rest(other)))
    }
}

impl PartialOrd for Fault {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FaultKind {
    /// Whether the GPU gives no readings after it.
    pub fn is_loss(self) -> bool {
        matches!(self, Self::GpuLost | Self::ResetRequired | Self::ResetFailed)
    }

    /// Names the kind as the record does.
    pub fn name(self) -> String {
        self.to_string()
    }
}
