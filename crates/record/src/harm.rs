//! How grave a fault is, and whose.

use serde::{Deserialize, Serialize};

/// How grave the kernel's log says that an error was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Fatal,
    /// It was not called fatal, but the driver ended a program because of it.
    Aborted,
    Nonfatal,
    /// A severity that a later version gave.
    #[serde(other)]
    Other,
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
    /// The hardware put it right, or the driver only gave notice of it. The job went on.
    Corrected,
}
