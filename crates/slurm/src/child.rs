//! Runs a program under a deadline, with this crate's error. [`gpuacct_os::child`] does the work.

use std::process::Command;
use std::time::Duration;

pub use gpuacct_os::child::{kill, non_blocking, poll_until, read_available, wait_until};

use crate::Error;

/// Feeds the program `input` and returns what it prints. Past `limit` it is killed.
pub fn run(command: &mut Command, input: &[u8], limit: Duration) -> Result<Vec<u8>, Error> {
    Ok(gpuacct_os::child::run(command, input, limit)?)
}

/// Works like [`run`], but keeps the standard output that the caller has set.
pub fn run_with(command: &mut Command, input: &[u8], limit: Duration) -> Result<Vec<u8>, Error> {
    Ok(gpuacct_os::child::run_with(command, input, limit)?)
}
