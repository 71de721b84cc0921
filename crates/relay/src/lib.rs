//! The relay: an optional service on a host that runs a slurmd. It runs as root.
//!
//! Nodes reach it through that slurmd, so it opens no port. It delivers their records, which it
//! first puts on its own disk, and it holds running jobs' figures, which it keeps in memory only.
#![forbid(unsafe_code)]

mod board;
mod error;
mod failures;
mod query_server;
mod requests;
mod rights;
mod service;

pub use error::Error;
pub use service::run;
