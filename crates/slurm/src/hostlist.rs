//! Slurm's host lists, with this crate's error. [`gpuacct_record::hostlist`] does the work.

pub use gpuacct_record::hostlist::{MAX_BYTES, MAX_HOSTS, MAX_NAME_BYTES, contains};

use crate::Error;

/// Gives the names in the order that they are written.
pub fn expand(list: &str) -> Result<Vec<String>, Error> {
    gpuacct_record::hostlist::expand(list).map_err(|bad| Error::HostList(bad.0))
}
