//! What a watcher is told, by the hooks, the plugin and other nodes.
//!
//! A message is framed as slurmd frames it: the sender's uid and the length, both big-endian u32,
//! then JSON. Nodes of different versions talk to each other, so fields may be added, and unknown
//! ones are ignored.

use std::io::{self, Read};
use std::time::Duration;

use gpuacct_record::{Booking, Job, NodeSet, Record, Tally};
use gpuacct_slurm::sacct::CLOCK_SLACK_SECS;
use serde::{Deserialize, Serialize};

use crate::Error;

/// A tally of any size stays under 100 KiB.
pub const MAX_BYTES: u32 = 1 << 20;
/// The longest that sending one to another node may take. libslurm tries a dead node for 10 s.
pub const SEND_LIMIT: Duration = Duration::from_secs(15);
const HEADER_BYTES: usize = 8;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The epilog sends this. The watcher answers with [`Progress`] bytes.
    Finish,
    /// The plugin sends this while the step's cgroup is still there, and waits for the hang-up.
    StepEnded,
    /// The plugin sends this. The descriptor of the batch script's output follows on the same
    /// connection.
    Stdout,
    /// The plugin sends this as an srun on a terminal ends. The answer is one line of text, or
    /// nothing.
    Line,
    Part(Box<Part>),
    /// The first node sends this to the batch host, if that is another node.
    ExpectReport,
    Report(Box<ReportOrder>),
    /// A part whose sender waits on the node `from` for a receipt. It goes only to the socket for
    /// offers, which the first release doesn't have.
    Offer {
        part: Box<Part>,
        from: String,
    },
    /// The figures of these nodes have arrived, and are safe even if the receiver is killed.
    Receipt(NodeSet),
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
    /// This and the next are epoch seconds, by the sender's clock.
    pub epilog: Option<i64>,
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

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportOrder {
    pub job: Job,
    pub record: Record,
    #[serde(default)]
    pub booking: Booking,
}

/// What a watcher tells the hook that waits for it, a byte for each.
#[derive(Clone, Copy)]
pub enum Progress {
    /// Accounting is on, and the baseline is taken.
    Watching = b'w' as isize,
    /// The last reading is taken, the driver is closed, and the job's folder is gone.
    Closed = b'c' as isize,
}

impl Message {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data always serialises")
    }

    /// Frames the message for a local socket. For a forwarded one, slurmd adds the frame.
    pub fn to_frame(&self) -> Vec<u8> {
        let json = self.to_json();
        [&[0; 4], &(json.len() as u32).to_be_bytes(), json.as_slice()].concat()
    }

    /// Any user can have slurmd forward bytes, so nothing is read past a uid other than root's.
    pub fn read(from: &mut impl Read) -> Result<Self, Error> {
        Ok(Self::read_more(from, &mut Vec::new())?)
    }

    /// Reads the rest of a frame whose start is in `frame`, and nothing after it. If the reader
    /// would block, `frame` keeps what has come so far.
    pub(crate) fn read_more(from: &mut impl Read, frame: &mut Vec<u8>) -> Result<Self, Refusal> {
        let mut read_to = |length: usize, frame: &mut Vec<u8>| {
            let missing = length.saturating_sub(frame.len());
            if from.take(missing as u64).read_to_end(frame)? < missing {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof));
            }
            Ok(frame[..length].last_chunk().map_or(0, |&number| u32::from_be_bytes(number)))
        };
        let uid = read_to(HEADER_BYTES / 2, frame)?;
        if uid != 0 {
            return Err(Refusal::NotFromRoot(uid));
        }
        let length = read_to(HEADER_BYTES, frame)?;
        if length > MAX_BYTES {
            return Err(Refusal::TooLong(length));
        }
        read_to(HEADER_BYTES + length as usize, frame)?;
        Ok(serde_json::from_slice(&frame[HEADER_BYTES..])?)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("uid {0} connected")]
    Stranger(u32),
    #[error("it is from uid {0}, not from root")]
    NotFromRoot(u32),
    #[error("it has {0} bytes, over {MAX_BYTES}")]
    TooLong(u32),
    #[error("it was cut short: {0}")]
    CutShort(#[from] io::Error),
    #[error("{0}")]
    Unreadable(#[from] serde_json::Error),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Message(refusal.to_string())
    }
}
