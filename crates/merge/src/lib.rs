//! Merges a job's figures across its nodes. The nodes form a [`Tree`], and each runs a [`Merger`].
//!
//! This crate does no I/O. It reaches other nodes, the disk and the clock through a [`Transport`].
#![forbid(unsafe_code)]

mod error;
mod merger;
mod transport;
mod tree;

pub use error::Error;
pub use merger::Merger;
pub use transport::{Sent, Transport};
pub use tree::Tree;
