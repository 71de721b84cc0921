//! What the command and the portal both do with jobs. All of it runs as whoever calls it.
#![forbid(unsafe_code)]

pub mod bundle;
pub mod parallel;
pub mod relay;
pub mod running;
pub mod snooze;
