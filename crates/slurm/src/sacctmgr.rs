//! Asks who coordinates each account.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use crate::{Error, child};

/// Gives the coordinators of each account that the caller may see. Slurm counts those of the
/// accounts above it too.
pub fn coordinators(
    mut sacctmgr: Command,
    limit: Duration,
) -> Result<BTreeMap<String, Vec<String>>, Error> {
    sacctmgr.args(["--noheader", "--parsable2", "show", "account", "withcoord"]);
    let listing = child::run(sacctmgr.arg("format=Account,Coordinators"), &[], limit)?;
    let account = |(account, users): (&str, &str)| {
        (account.to_owned(), users.split_terminator(',').map(str::to_owned).collect())
    };
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.lines().filter_map(|line| line.split_once('|')).map(account).collect())
}
