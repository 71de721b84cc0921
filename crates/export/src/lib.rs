//! Writes files for the site's exporters. Each is optional, and a failure costs only that file.
#![forbid(unsafe_code)]

pub mod health;
pub mod job_file;
pub mod job_map;
mod job_series;
mod writer;

pub use job_series::JobSeries;
pub use writer::settle;
