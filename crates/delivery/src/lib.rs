//! Gets records into slurmdbd. Each waits in the node's [`spool`] until a [`Courier`] has stored it.
#![forbid(unsafe_code)]

mod courier;
mod entry;
mod names;
pub mod recheck;
mod row;
pub mod spool;
mod stored;
mod turns;

pub use courier::{Courier, Delivered, Route};
pub use row::Ended;
pub use stored::keep_for_recheck;
