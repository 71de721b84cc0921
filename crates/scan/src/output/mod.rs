//! Reads a job's own output for its progress, and for the error that ended it.

mod causes;
mod counts;
mod lines;
mod scan;
mod track;

pub use causes::{cause_advice, cause_sentence};
pub use scan::{Look, Role, Scan};
