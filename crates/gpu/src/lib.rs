//! Measures a job's GPUs on one node.
//!
//! A [`Meter`] turns a [`Driver`]'s readings into usage and stalls. Only a vendor's folder, such as
//! [`nvidia`], touches the machine.

mod condition;
mod counters;
mod coverage;
mod driver;
mod error;
mod gpu_meter;
mod ledger;
mod load;
mod meter;
pub mod nvidia;
mod pipes;
mod presence;
mod stalls;
mod steps;
mod surroundings;
pub mod trace;
mod work;

pub use condition::Condition;
pub use driver::{
    Buffer, Counter, Device, Driver, Pipe, PipeSample, ProcessRecord, Rating, Running, Sample,
    Selection, Xid,
};
pub use error::Error;
pub use gpu_meter::Latest;
pub use load::Load;
pub use meter::{LONGEST_PAUSE, Meter};
pub use stalls::Stalls;
pub use surroundings::{Start, Surroundings};
pub use work::WaitingRule;
