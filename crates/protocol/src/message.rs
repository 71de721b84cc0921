//! What a watcher is told, by the hooks, the plugin and other nodes.
//!
//! Nodes of different versions talk to each other, so fields may be added, and unknown ones are
//! ignored.

use std::io::Read;
use std::time::Duration;

use gpuacct_record::{CLOCK_SLACK_SECS, NodeSet, Tally};
use serde::{Deserialize, Serialize};

pub use crate::frame::MAX_BYTES;
use crate::idle::Note;
use crate::{Ended, Error, frame};

/// The longest that sending one to another node may take. libslurm tries a dead node for 10 s.
pub const SEND_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The epilog sends this. The watcher answers with [`Progress`] bytes.
    Finish,
    /// The plugin sends this before a step starts, if it finds the file that asks for that. It waits
    /// for the hang-up, which comes once the GPUs' baseline is taken.
    StepStarts,
    /// The plugin sends this while the step's cgroup is still there, and waits for the hang-up.
    StepEnded,
    /// The plugin sends this when the batch script has exited.
    ScriptEnded,
    /// The plugin sends this as the batch script starts. The descriptor of its output follows
    /// on the same connection.
    Stdout,
    /// The plugin sends this as an srun on a terminal ends. The answer is one line of text, or
    /// nothing.
    Line,
    /// A part whose sender takes no receipt.
    Part(Box<Part>),
    /// The first node sends this to the batch host, if that is another node.
    ExpectReport,
    Report(Box<Ended>),
    /// A part whose sender waits on the node `from` for a receipt.
    Offer {
        part: Box<Part>,
        from: String,
    },
    /// The figures of these nodes have arrived, and are safe even if the receiver is killed.
    Receipt(NodeSet),
    Idle(Box<Note>),
    /// The job is requeued, or will not be. A node with a failed GPU holds its epilog until then.
    RequeueDecided,
}

/// Some nodes' figures, on their way to the collector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub sender: Sender,
    pub tally: Tally,
}

/// This tells which attempt of the job a part is from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    /// The tally's positions are places in this list.
    pub node_list: String,
    /// The restart count that the prolog was told. The epilog may be told another.
    pub restarts: Option<u32>,
    pub start: Option<i64>,
    /// When its epilog ran, in epoch seconds by its own clock.
    pub epilog: Option<i64>,
    /// When its prolog ran, by the same clock.
    pub prolog: Option<i64>,
}

impl Sender {
    pub fn is_same_attempt(&self, other: &Self) -> bool {
        let ended_before = |a: &Self, b: &Self| {
            let times = a.epilog.zip(b.prolog);
            times.is_some_and(|(end, start)| end.saturating_add(CLOCK_SLACK_SECS) < start)
        };
        let same_start = self.start.is_some() && self.start == other.start;
        let same_run = match self.restarts.zip(other.restarts) {
            Some((ours, theirs)) => ours == theirs,
            None => !ended_before(self, other) && !ended_before(other, self),
        };
        self.node_list == other.node_list && (same_start || same_run)
    }
}

/// What a watcher tells the hook that waits for it, a byte for each.
#[derive(Clone, Copy)]
pub enum Progress {
    /// Accounting is on, and the baseline is taken.
    Watching = b'w' as isize,
    /// The last reading is taken, the driver is closed, and the job's folder is gone.
    Closed = b'c' as isize,
    /// A GPU has failed. The epilog must wait for `Released` after `Closed`, so that the node gets no
    /// job before it is drained.
    Holding = b'h' as isize,
    Released = b'r' as isize,
}

impl Message {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data always serialises")
    }

    /// Frames the message for a local socket. For a forwarded one, slurmd adds the frame.
    pub fn to_frame(&self) -> Vec<u8> {
        frame::of(self)
    }

    /// Any user can have slurmd forward bytes, so nothing is read past a uid other than root's.
    pub fn read(from: &mut impl Read) -> Result<Self, Error> {
        Ok(frame::read_more(from, &mut Vec::new())?)
    }
}
