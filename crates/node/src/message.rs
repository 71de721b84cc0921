//! What a watcher is told, by the hooks, the plugin and other nodes.
//!
//! A message is framed as slurmd frames it: the sender's uid and the length, both big-endian u32,
//! then JSON. Nodes of different versions talk to each other, so fields may be added, and unknown
//! ones are ignored.

use std::io::Read;

use gpuacct_record::{Booking, Job, Record, Tally};
use gpuacct_slurm::sacct::CLOCK_SLACK_SECS;
use serde::{Deserialize, Serialize};

use crate::Error;

/// A tally of any size stays under 100 KiB.
pub const MAX_BYTES: u32 = 1 << 20;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// From the epilog. The watcher answers with [`Progress`] lines.
    Finish,
    /// From the plugin, while the step's cgroup is still there. It waits for the hang-up.
    StepEnded,
    /// From the plugin: the descriptor of the batch script's output follows on this connection.
    Stdout,
    Part(Box<Part>),
    /// From the first node, to a batch host that is another.
    ExpectReport,
    Report(Box<ReportOrder>),
}

/// Some nodes' figures, on their way to the collector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub sender: Sender,
    pub tally: Tally,
}

/// Enough to tell which attempt of the job a part is from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    /// It gives the tally's positions their meaning.
    pub node_list: String,
    /// As the prolog was told. The epilog may be told another.
    pub restarts: Option<u32>,
    pub start: Option<i64>,
    /// In epoch seconds, by the sender's clock.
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
    /// The last reading is taken, and the driver is closed.
    Closed = b'c' as isize,
}

impl Message {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data always serialises")
    }

    /// For a local socket. slurmd adds the frame to what it forwards.
    pub fn to_frame(&self) -> Vec<u8> {
        let json = self.to_json();
        [&[0; 4], &(json.len() as u32).to_be_bytes(), json.as_slice()].concat()
    }

    /// Any user can have slurmd forward bytes, so nothing is read past a uid other than root's.
    pub fn read(from: &mut impl Read) -> Result<Self, Error> {
        let cut_short = |error| Error::Message(format!("it was cut short: {error}"));
        let mut number = || {
            let mut bytes = [0; 4];
            from.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
        };
        let uid = number().map_err(cut_short)?;
        if uid != 0 {
            return Err(Error::Message(format!("it is from uid {uid}, not from root")));
        }
        let length = number().map_err(cut_short)?;
        if length > MAX_BYTES {
            return Err(Error::Message(format!("it has {length} bytes, over {MAX_BYTES}")));
        }
        let mut json = vec![0; length as usize];
        from.read_exact(&mut json).map_err(cut_short)?;
        serde_json::from_slice(&json).map_err(|error| Error::Message(error.to_string()))
    }
}
