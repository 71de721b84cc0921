//! Reads a job's own output for its progress, and for the error that ended it.

mod cause;
mod counts;
mod progress;
mod scan;
mod text;

pub use cause::{Culprit, cause_advice, cause_sentence, culprit};
pub use scan::{Look, MAX_STEP_FILES, Role, Scan};
