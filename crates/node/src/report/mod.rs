//! Appends the report to the job's output.

mod destination;
pub mod writer;

pub use destination::{Stdout, write};
