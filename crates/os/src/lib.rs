//! The edges towards Linux. Every change of privilege is in [`as_user`], and every unsafe system
//! call is in [`sys`].

pub mod as_user;
pub mod background;
pub mod child;
pub mod clock;
mod error;
pub mod files;
pub mod kernel_log;
pub mod log;
pub mod paths;
pub mod processes;
pub mod quota;
pub mod read;
pub mod sys;
pub mod wrapped;

pub use error::{Error, at};

/// Gives a number that nobody can guess.
pub fn random() -> u64 {
    getrandom::u64().expect("Linux has had getrandom since 3.17")
}
