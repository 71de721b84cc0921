//! Runs a vendor's program that may hang.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::{child, log};

const LIMIT: Duration = Duration::from_secs(10);

/// Gives what the program prints. `timeout` ends it even if the watcher has gone by then, so that
/// hung ones don't pile up on the node, one for each job.
pub fn ask(program: &Path, arguments: &[&str], input: &str) -> Option<String> {
    let mut command = Command::new("/usr/bin/timeout");
    command.args(["-s", "KILL", &LIMIT.as_secs().to_string()]).arg(program).args(arguments);
    let name = program.display().to_string();
    let answer = child::run(&mut command, input.as_bytes(), 2 * LIMIT);
    let answer =
        answer.map_err(|error| log::once(&name, format_args!("{name} gave no answer: {error}")));
    Some(String::from_utf8_lossy(&answer.ok()?).into_owned())
}
