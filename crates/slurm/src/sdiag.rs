//! What slurmctld says of its own work.

use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;

use crate::Error;

/// Counts the messages that slurmctld has yet to hand to slurmdbd, such as jobs' ends.
pub fn held_for_slurmdbd(mut sdiag: Command, limit: Duration) -> Result<u64, Error> {
    let output = child::run(&mut sdiag, &[], limit)?;
    let count = |line: &str| line.strip_prefix("DBD Agent queue size:")?.trim().parse().ok();
    let lacking = || Error::Output { program: "sdiag", what: "no DBD Agent queue size".to_owned() };
    String::from_utf8_lossy(&output).lines().find_map(count).ok_or_else(lacking)
}
