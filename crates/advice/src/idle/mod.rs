//! The policy for jobs whose GPUs stand idle: what to do about one, and how to say it.
//!
//! Nothing here acts. A job's first node does, on what [`Episode::next`] tells it.

mod decision;
mod replay;
mod spell;
pub mod wishes;
pub(crate) mod words;

pub use decision::{Episode, Situation, Step, Warning};
pub use replay::{Replayed, replay};
pub use words::{Notice, cancellation, freed_gpu_secs, unused_gpus};
