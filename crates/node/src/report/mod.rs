//! Appends the report, or a warning, to the job's output.

mod destination;
pub mod writer;

pub use destination::{Stdout, print_notice, write};
