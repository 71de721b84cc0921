//! Measures a job's GPUs on one node.
//!
//! [`select`] picks the job's devices, and a [`Meter`] turns a [`Driver`]'s readings into usage.
//! Only [`nvml`], [`cuda`] and the [`Clock`] touch the machine.

mod checkpoint;
mod clock;
mod counters;
mod coverage;
pub mod cuda;
mod driver;
mod error;
mod gpu_meter;
mod ledger;
mod lulls;
mod mapping;
mod meter;
pub mod nvml;
mod pipes;
mod presence;
mod stalls;
mod steps;
mod surroundings;
mod work;

pub use clock::{Clock, Now};
pub use driver::{
    Buffer, Counter, Device, Driver, Pipe, PipeSample, ProcessRecord, Rating, Running, Sample, Xid,
};
pub use error::Error;
pub use gpu_meter::Latest;
pub use mapping::{Allocation, Numbering, Selection, select};
pub use meter::{LONGEST_PAUSE, Meter};
pub use surroundings::{Start, Surroundings};
pub use work::WaitingRule;
