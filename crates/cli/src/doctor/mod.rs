//! `gpuacct doctor`. It only reads.
//!
//! An error is a fault in the config, or whatever would lose or falsify records. The rest are warnings.

mod checks;
mod delivery;
mod failures;
mod gpus;
mod hooks;
mod host;
mod idle;
mod plugin;
mod privacy;
mod relay;
mod settings;
mod sources;

use std::io::Write;
use std::path::Path;

use clap::Args;
use gpuacct_advice::TimeZone;
use gpuacct_views::table::Table;

use self::checks::{Checks, FIELDS, Level, print};
pub use self::gpus::probe;
use crate::error::Error;
use crate::output::Format;

#[derive(Args)]
pub struct Options {
    /// Check this host as that compute node [default: the one with the host's name, if any]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options, config: Option<&Path>, out: &mut impl Write) -> Result<(), Error> {
    let checks = &mut Checks::default();
    let config = settings::load(config, checks);
    if let Some(host) = host::find_slurm(config, options.node.clone(), checks) {
        settings::check(&host, checks);
        idle::check(&host, checks);
        failures::check(&host, checks);
        hooks::check(&host, checks);
        if host.runs_jobs {
            gpus::check(&host, checks);
            sources::check(&host, checks)
        } else {
            checks.skip("driver", "no jobs run here, so GPUs, libslurm and the spool don't matter")
        }
        delivery::check(&host, checks);
    }
    if options.format.is_for_people() {
        print(checks, out)?
    } else {
        options.format.print(&Table::of(FIELDS, &checks.0), "", &TimeZone::UTC, out)?
    }
    match checks.count(Level::Error) {
        0 => Ok(()),
        errors => Err(Error::ChecksFailed(errors)),
    }
}
