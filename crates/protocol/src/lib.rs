//! What gpuacct's processes send to each other or leave in the spool, and the paths that they use.
//!
//! Other versions read all of this. Add fields with defaults, and never change one's meaning.
#![forbid(unsafe_code)]

mod error;
pub mod frame;
pub mod idle;
pub mod inbox;
pub mod live;
pub mod message;
pub mod paths;
mod pending;
pub mod relay;
pub mod running;
pub mod versioned;

pub use error::Error;
pub use pending::{Pending, Settled};
