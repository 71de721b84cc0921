//! What gpuacct knows about a job, as plain data. No I/O.
//!
//! Each node makes a [`NodeUsage`]. A [`Tally`] merges any number of them, in any order, and gives
//! the [`Record`]. [`comment`] puts that into an AdminComment beside whatever is there.
#![forbid(unsafe_code)]

pub mod comment;
mod fault;
mod job;
mod js1;
mod node_set;
pub mod packing;
mod placement;
mod reason;
mod record;
mod run;
mod summarize;
mod tally;
mod timeline;
pub mod units;
mod usage;

pub use fault::{Blame, Fault, FaultKind};
pub use job::{ArrayTask, Job, JobId, parse_duration};
pub use js1::{Js1, MAX_NODES as MAX_JS1_NODES};
pub use node_set::NodeSet;
pub use placement::ScriptLines;
pub use reason::Reason;
pub use record::{
    Details, Energy, EnergySource, FORMAT_VERSION, MAX_RECORD_BYTES, Record, Shape, Status,
    Straggler,
};
pub use run::{Booking, Run, Source};
pub use tally::Tally;
pub use timeline::{Point, Series, Timeline};
pub use usage::{
    Activity, Errors, Fabric, FabricState, Gpu, Host, Method, Node, NodeUsage, Pipes, Throttle,
};

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum Error {
    #[error("the comment has {0} bytes, and Slurm's column holds 65535")]
    CommentTooLong(usize),
    #[error("the comment holds a gpuacct record that can't be read: {0}")]
    Unreadable(String),
}
