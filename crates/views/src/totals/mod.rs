//! Sums over jobs.

mod columns;
mod of_job;
mod sentences;
mod sums;

pub use columns::{BILLING_FIELDS, PART_FIELDS};
pub(crate) use columns::{COST_FIELDS, GPU_FIELDS, HOST_FIELDS, WORK_FIELDS};
pub use sums::{Sum, Totals};
