//! A job's state in Slurm.

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// It is written as Slurm writes it, such as `NODE_FAIL`.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    SerializeDisplay,
    DeserializeFromStr,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
pub enum State {
    Pending,
    Configuring,
    Running,
    Suspended,
    Stopped,
    Signaling,
    /// A report also has this state if slurmdbd was too slow to give the real one.
    Completing,
    /// This is the state of each row of a resized job but the last.
    Resizing,
    Completed,
    Failed,
    Cancelled,
    Timeout,
    OutOfMemory,
    NodeFail,
    BootFail,
    Preempted,
    Requeued,
    Deadline,
    Revoked,
    #[strum(default)]
    Other(String),
}

impl State {
    /// Reads the first word of a text such as `CANCELLED by 1000`.
    pub fn read(text: &str) -> Option<Self> {
        text.split_whitespace().next()?.to_uppercase().parse().ok()
    }

    pub fn holds_nodes(&self) -> bool {
        use State::*;
        matches!(self, Configuring | Running | Suspended | Stopped | Signaling)
    }

    pub fn has_ended(&self) -> bool {
        !self.holds_nodes() && !matches!(self, Self::Pending | Self::Completing)
    }

    /// Whether a later row with the same id may be the same job's next attempt.
    pub fn may_be_retried(&self) -> bool {
        matches!(self, Self::Requeued | Self::NodeFail | Self::Preempted | Self::BootFail)
    }
}
