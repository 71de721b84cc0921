//! Looks for patterns in a job's script. The script is the user's, so a child reads it as the user.

use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gpuacct_os::as_user::{self, User};
use gpuacct_protocol::Error;
use gpuacct_record::{Script, ScriptLines};
use gpuacct_report::script::{MAX_SCRIPT_BYTES, scan, scan_gromacs, sizes};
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
    cores: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    pub lines: ScriptLines,
    /// This is unknown for a script that was gone, or too long to read whole.
    pub sizes: Option<Script>,
}

pub fn look_at(path: &Path, job: &LocalJob) -> Result<Found, Error> {
    let path = path.to_owned().into_os_string().into_vec();
    let cores = job.env.cpus_at(job.position);
    let request = Request { user: job.owner(), path, nodes: job.node_count, cores };
    let mut command = Helper::this_program().command(Task::Script);
    let answer = tasks::answer(command.stdout(Stdio::piped()), &request, LIMIT)?;
    Ok(serde_json::from_slice(&answer)?)
}

pub fn run(request: Request) -> Result<(), Error> {
    let patterns = Site::load().config.advice.patterns;
    let mut script = Vec::new();
    // The script is gone if the job has just ended.
    let Some(file) = request.user.assume()?.read(&as_user::path(&request.path))? else {
        return Ok(serde_json::to_writer(std::io::stdout(), &Found::default())?);
    };
    file.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut script)?;
    // A script that was cut off may call srun further down, so it is not checked for that.
    let (is_whole, script) =
        (script.len() as u64 <= MAX_SCRIPT_BYTES, String::from_utf8_lossy(&script));
    let nodes = if is_whole { request.nodes } else { 1 };
    let mut lines = scan(&script, &patterns, nodes);
    if is_whole {
        lines.extend(scan_gromacs(&script, nodes, request.cores));
    }
    let found = Found { lines, sizes: is_whole.then(|| sizes(&script)) };
    Ok(serde_json::to_writer(std::io::stdout(), &found)?)
}
