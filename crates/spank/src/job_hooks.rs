//! Runs gpuacct's prolog and epilog, as root and with the environment that slurmd gives scripts.
//! They keep their own deadlines.

use std::path::Path;
use std::process::{Command, Stdio};

use slurm_spank::{SpankError, SpankHandle, spank_log_error};

use crate::outcome::Outcome;

const DEFAULT_FOLDER: &str = "/usr/libexec/gpuacct";
/// This tells the prolog that the site's scripts run after it, and that steps can be held.
const BY_PLUGIN: &str = "GPUACCT_BY_PLUGIN";

/// In plugstack.conf, `libexec=DIR` names another folder, and `job_hooks=off` leaves both to the
/// scripts, which a site can order among its own.
pub fn run(spank: &SpankHandle, hook: &str) -> Outcome {
    let arguments = spank.plugin_argv()?;
    if arguments.contains(&"job_hooks=off") {
        return Ok(());
    }
    let program = Path::new(&folder(spank)?).join(hook);
    match Command::new(&program).env(BY_PLUGIN, "1").stdin(Stdio::null()).spawn() {
        Ok(mut child) => _ = child.wait(),
        Err(error) => spank_log_error!("gpuacct: can't run {}: {error}", program.display()),
    }
    Ok(())
}

/// Gives the folder that has gpuacct's hooks.
pub fn folder(spank: &SpankHandle) -> Result<String, SpankError> {
    let named =
        spank.plugin_argv()?.into_iter().find_map(|argument| argument.strip_prefix("libexec="));
    Ok(named.unwrap_or(DEFAULT_FOLDER).to_owned())
}
