//! Looks for patterns in a job's script. The script is the user's, so a child reads it as the user.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gpuacct_config::{Pattern, Site};
use gpuacct_delivery::helper;
use gpuacct_delivery::helper::Helper;
use gpuacct_os::as_user::{self, Assumed, User};
use gpuacct_record::{Script, ScriptLines};
use gpuacct_scan::script::{
    MAX_SCRIPT_BYTES, StepFile, Surroundings, scan, scan_gromacs, sizes, step_files, ties,
};
use gpuacct_slurm::LocalJob;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::task::Task;

/// A job that ends meanwhile waits for the answer before its figures are merged.
pub const LIMIT: Duration = Duration::from_secs(2);

/// Linux reads no more of a script's first line.
const FIRST_LINE_BYTES: u64 = 256;

#[derive(Serialize, Deserialize)]
pub enum Subject {
    /// The path of slurmd's copy.
    Script(Vec<u8>),
    /// The program of a job that has no script.
    Program(String),
}

#[derive(Serialize, Deserialize)]
pub struct ScriptTask {
    user: User,
    subject: Subject,
    work_dir: Vec<u8>,
    gpus: u64,
    nodes: u32,
    cores: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    pub lines: ScriptLines,
    /// This is unknown for a script that was gone, or too long to read whole.
    pub sizes: Option<Script>,
    pub step_files: Vec<StepFile>,
}

pub fn look_at(subject: Subject, job: &LocalJob) -> Result<Found, Error> {
    let request = ScriptTask {
        user: job.owner(),
        subject,
        work_dir: job.env.work_dir.clone(),
        gpus: job.env.gpu_positions.len().max(job.env.gpu_uuids.len()) as u64,
        nodes: job.node_count,
        cores: job.env.cpus_at(job.position),
    };
    let mut command = Helper::this_program().command(Task::Script);
    let answer = helper::answer(command.stdout(Stdio::piped()), &request, LIMIT)?;
    Ok(serde_json::from_slice(&answer)?)
}

pub fn run(request: ScriptTask) -> Result<(), Error> {
    let patterns = Site::load().config.advice.patterns;
    let (user, work_dir) = (request.user.assume()?, as_user::path(&request.work_dir));
    let nodes = u64::from(request.nodes);
    let surroundings = Surroundings {
        counts: vec![nodes, request.gpus, nodes * request.gpus],
        home: home(),
        is_program: &|path| is_program(&user, &work_dir.join(path)),
    };
    let found = match &request.subject {
        Subject::Script(path) => read(&user, path, &request, &patterns, surroundings)?,
        Subject::Program(program) => {
            let ties = Some(ties::of_command(program, &surroundings));
            let sizes = Some(Script { launches: true, ties, ..Script::default() });
            Found { sizes, ..Found::default() }
        }
    };
    Ok(serde_json::to_writer(std::io::stdout(), &found)?)
}

fn read(
    user: &Assumed,
    path: &[u8],
    request: &ScriptTask,
    patterns: &[Pattern],
    surroundings: Surroundings,
) -> Result<Found, Error> {
    let Some((script, is_whole)) = text_of(user, path)? else { return Ok(Found::default()) };
    // A script that was cut off may call srun further down, so it is not checked for that.
    let nodes = if is_whole { request.nodes } else { 1 };
    let mut lines = scan(&script, patterns, nodes);
    if is_whole {
        lines.extend(scan_gromacs(&script, nodes, request.cores));
    }
    let step_files = step_files::of_script(&script, surroundings.home.as_deref());
    Ok(Found { lines, sizes: is_whole.then(|| sizes(&script, surroundings)), step_files })
}

/// Gives the script, and whether that is all of it. It is gone if the job has just ended.
pub fn text_of(user: &Assumed, path: &[u8]) -> Result<Option<(String, bool)>, Error> {
    let Some(file) = user.read(&as_user::path(path))? else { return Ok(None) };
    let mut script = Vec::new();
    file.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut script)?;
    Ok(Some((
        String::from_utf8_lossy(&script).into_owned(),
        script.len() as u64 <= MAX_SCRIPT_BYTES,
    )))
}

/// Gives the home folder of the user whom this process has become.
pub fn home() -> Option<String> {
    let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??;
    account.dir.into_os_string().into_string().ok()
}

fn is_program(user: &Assumed, path: &Path) -> bool {
    let mut start = Vec::new();
    let file = user.read_anybodys(path).ok().flatten();
    file.is_some_and(|file| file.take(FIRST_LINE_BYTES).read_to_end(&mut start).is_ok())
        && ties::starts_a_program(&String::from_utf8_lossy(&start))
}
