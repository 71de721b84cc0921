//! The edges towards Linux. Every change of privilege is in [`as_user`], and every unsafe system
//! call is in [`sys`].

pub mod as_user;
pub mod child;
pub mod clock;
pub mod errand;
mod error;
pub mod files;
pub mod log;
pub mod quota;
pub mod read;
pub mod sys;

pub use error::Error;
