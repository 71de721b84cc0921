//! Merges a job's figures across its nodes. The nodes form a [`Tree`], and each runs a [`Relay`].
//!
//! This crate does no I/O. It reaches other nodes, the disk and the clock through a [`Transport`].
#![forbid(unsafe_code)]

mod relay;
mod transport;
mod tree;

pub use relay::Relay;
pub use transport::{Sent, Transport};
pub use tree::Tree;
