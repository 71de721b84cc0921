//! Reads what a job's user wrote: its output, its script and the options in its comment.
#![forbid(unsafe_code)]

pub mod comment;
pub mod output;
pub mod script;
