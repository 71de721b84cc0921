//! Measures a job's GPUs on one node.
//!
//! [`select`] picks the job's devices, and a [`Meter`] turns a [`Driver`]'s readings into usage.
//! Only [`nvml`], [`cuda`] and the [`Clock`] touch the machine.

mod clock;
mod counters;
mod coverage;
pub mod cuda;
mod driver;
mod gpu_meter;
mod ledger;
mod mapping;
mod meter;
pub mod nvml;
mod pipes;
mod presence;

pub use clock::{Clock, Now};
pub use driver::{
    Buffer, Counter, Device, Driver, Pipe, PipeSample, ProcessRecord, Running, Sample, Xid,
};
pub use gpu_meter::Latest;
pub use mapping::{Allocation, Numbering, Selection, select};
pub use meter::{LONGEST_PAUSE, Meter, Start, Surroundings};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("no NVIDIA driver: {0}")]
    NoDriver(String),
    #[error("not supported")]
    Unsupported,
    #[error("not permitted")]
    NotPermitted,
    #[error("the GPU is lost")]
    Lost,
    #[error("{0}")]
    Failed(String),
}
