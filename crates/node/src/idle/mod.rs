//! Warns and cancels a job whose GPUs stand idle. The job's first node decides for all of it.

mod countdown;
mod notices;
pub mod post;
mod steward;
mod view;

pub use steward::Steward;
