//! Looks for patterns in a job's script. The script is the user's, so a child reads it as the user.

use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gpuacct_os::as_user::{self, User};
use gpuacct_protocol::Error;
use gpuacct_record::ScriptLines;
use gpuacct_report::script::{MAX_SCRIPT_BYTES, scan};
use serde::{Deserialize, Serialize};

use crate::job::LocalJob;
use crate::site::Site;
use crate::tasks::{self, Helper, Task};

/// A job that ends meanwhile waits for the answer before its figures are merged.
pub const LIMIT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Request {
    user: User,
    path: Vec<u8>,
    nodes: u32,
}

pub fn look_at(path: &Path, job: &LocalJob) -> Result<ScriptLines, Error> {
    let path = path.to_owned().into_os_string().into_vec();
    let request = Request { user: job.owner(), path, nodes: job.node_count };
    let mut command = Helper::this_program().command(Task::Script);
    let answer = tasks::answer(command.stdout(Stdio::piped()), &request, LIMIT)?;
    Ok(serde_json::from_slice(&answer)?)
}

pub fn run(request: Request) -> Result<(), Error> {
    let patterns = Site::load().config.advice.patterns;
    let mut script = Vec::new();
    // The script is gone if the job has just ended.
    let Some(file) = request.user.assume()?.read(&as_user::path(&request.path))? else {
        return Ok(serde_json::to_writer(std::io::stdout(), &ScriptLines::new())?);
    };
    file.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut script)?;
    // A script that was cut off may call srun further down, so it is not checked for that.
    let nodes = if script.len() as u64 > MAX_SCRIPT_BYTES { 1 } else { request.nodes };
    let found = scan(&String::from_utf8_lossy(&script), &patterns, nodes);
    Ok(serde_json::to_writer(std::io::stdout(), &found)?)
}
