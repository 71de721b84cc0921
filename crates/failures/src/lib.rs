//! What a node does about a GPU that has failed.
//!
//! [`update`] takes in what the driver and the kernel's log say, and may drain the node. [`tell`]
//! then passes it on to staff and the relays. A job's output has no say in any of this.
#![forbid(unsafe_code)]

pub mod drain;
mod logged;
pub mod memory;
pub mod requeue;
pub mod store;
mod telling;
mod this_node;
mod updating;

pub use telling::{is_news_owed, tell};
pub use this_node::ThisNode;
pub use updating::{News, Outcome, by_survey_alone, update};
