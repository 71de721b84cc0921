//! Things that went wrong during a job, and whose fault they were.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::is_false;

/// The derived order puts the faults that matter most first.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    /// A kind that a later version gave.
    #[serde(other)]
    Other,
}

impl Fault {
    /// Errors that the hardware corrected did the job no harm.
    pub fn is_hardware_failure(&self) -> bool {
        self.blame == Blame::Hardware
            && !matches!(self.kind, FaultKind::EccCorrected | FaultKind::PcieReplays)
    }

    /// Names the blame as the record does, except that corrected errors are `corrected`.
    pub fn blame_name(&self) -> &'static str {
        match self.blame {
            Blame::Hardware if self.is_hardware_failure() => "hardware",
            Blame::Hardware => "corrected",
            Blame::Application => "application",
            Blame::Unclear => "unclear",
        }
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
