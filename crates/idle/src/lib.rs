//! The policy for jobs whose GPUs stand idle: deciding, enforcing, snoozing and replaying.
//!
//! [`Episode::next`] decides, and only the [`enforcer`] acts.
#![forbid(unsafe_code)]

mod decision;
pub mod enforcer;
mod error;
mod idle_time;
mod notice;
mod replay;
mod saving;
pub mod snooze;

pub use decision::{Episode, Situation, Step, Warning};
pub use error::Error;
pub use replay::{Replayed, replay};
pub use saving::saved_gpu_secs;
