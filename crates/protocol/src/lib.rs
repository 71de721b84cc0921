//! What gpuacct's processes send to each other or leave in the spool.
//!
//! Other versions read all of this. Add fields with defaults, and never change one's meaning.
#![forbid(unsafe_code)]

mod ended;
mod error;
pub mod failed;
pub mod frame;
pub mod idle;
pub mod inbox;
pub mod live;
pub mod message;
mod pending;
pub mod relay;
pub mod running;
pub mod versioned;

pub use ended::Ended;
pub use error::Error;
pub use pending::{Attempt, Pending};
