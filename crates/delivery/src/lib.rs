//! Gets records into slurmdbd. Each waits in the node's [`spool`] until a [`Courier`] has stored it.
#![forbid(unsafe_code)]

mod courier;
mod row;
pub mod spool;

pub use courier::{Courier, Route};
pub use row::Ended;
