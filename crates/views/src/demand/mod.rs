//! How long jobs waited for GPUs, when all were taken, and how many stood idle in jobs meanwhile.

mod jobs;
mod pool;
mod pools;
mod stretches;

pub use jobs::Demand;
pub use pools::Supply;
