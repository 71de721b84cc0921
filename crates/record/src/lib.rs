//! What gpuacct knows about a job, as plain data. This crate does no I/O.
//!
//! Each node makes a [`NodeUsage`]. A [`Tally`] merges any number of them, in any order, and gives
//! the [`Record`]. [`comment`] puts that into an AdminComment beside whatever is there.
//!
//! To add a figure, declare it in `figures.rs`.
#![forbid(unsafe_code)]

pub mod comment;
mod corrections;
mod countdown;
mod course;
mod error;
mod fault;
mod figure;
mod figures;
mod grant;
mod host_detail;
pub mod hostlist;
mod intervention;
mod job;
mod jobstats;
mod js1;
mod node_set;
mod output;
pub mod packing;
mod placement;
mod plausible;
mod pulse;
mod reading;
mod reason;
mod record;
mod request;
mod run;
pub mod sbatch;
mod stall;
mod step;
mod summarize;
mod tally;
mod tie;
mod timeline;
mod totals;
pub mod units;
mod usage;

pub use countdown::Countdown;
pub use course::{Course, SlowestGpu, Ticket};
pub use error::Error;
pub use fault::{Blame, Fault, FaultKind, Harm};
pub use figure::{Figure, Merge, Scope, Unit};
pub use figures::{Errors, Host, Pipes, Throttle, Work, figures};
pub use grant::Grant;
pub use host_detail::{FileSystem, HostDetail, PowerMeter, Software};
pub use intervention::{Intervention, Spared};
pub use job::{ArrayTask, Job, JobId, ScriptLines, parse_duration};
pub use js1::{Js1, MAX_NODES as MAX_JS1_NODES};
pub use node_set::NodeSet;
pub use output::{Cause, IterationTimes, Output, Progress};
pub use pulse::{GpuNow, Lull, Pulse, Quiet};
pub use reason::Reason;
pub use record::{
    Details, Energy, EnergySource, FORMAT_VERSION, MAX_RECORD_BYTES, Record, Shape, Status,
    Straggler,
};
pub use request::{EarlierAttempts, Limits, Request, Script};
pub use run::{Booking, Run, Source};
pub use stall::{Beat, SHORTEST_STALL_MS, Stall, Standstill, Stopped};
pub use step::{STEPS_KEPT, Step, Steps};
pub use tally::Tally;
pub use tie::{Tie, TiedBy, TiedSize};
pub use timeline::{Point, Series, Timeline};
pub use totals::Total;
pub use usage::{Activity, Fabric, FabricState, Gpu, Method, Node, NodeUsage};
