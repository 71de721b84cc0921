//! Gives an event to the site's own program.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use gpuacct_config::Notify;
use gpuacct_os::{child, clock, log};
use serde_json::{Value, json};

use crate::Error;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// `details` is an object of ids and figures. No text of a user's belongs in it.
pub fn event(name: &str, cluster: &str, mut details: Value) -> Value {
    details["event"] = json!(name);
    details["time"] = json!(clock::epoch_secs());
    details["cluster"] = json!(cluster);
    details
}

/// A program that runs out of time counts as told, since it may have passed the event on.
pub fn run_program(event: &Value, notify: &Notify) -> Result<(), Error> {
    let program = notify.program.as_ref().ok_or(Error::NoProgram)?;
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).current_dir("/").process_group(0).stdout(Stdio::null());
    match child::run_with_own_stdout(&mut command, format!("{event}\n").as_bytes(), notify.limit) {
        Err(late @ gpuacct_os::Error::TimedOut { .. }) => log::warn(late),
        outcome => drop(outcome?),
    }
    Ok(())
}
