//! Appends the report, or a warning, to the job's output.

mod components;
pub mod copies;
mod destination;
mod log_file;
mod place;
pub mod writer;

pub use destination::{Stdout, print_notice, write};
