//! Reads a batch job's output for its progress and its errors. A child does that, as the user.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Duration;

use gpuacct_advice::TimeZone;
use gpuacct_config::{Config, Site};
use gpuacct_delivery::helper;
use gpuacct_delivery::helper::Helper;
use gpuacct_os::clock::Now;
use gpuacct_os::{as_user, clock};
use gpuacct_record::Job;
use gpuacct_scan::output::{Look, Role, Scan};
use gpuacct_scan::{comment, script};
use gpuacct_slurm::{LocalJob, cluster, conf, stdout_pattern};
use serde::{Deserialize, Serialize};

use crate::state::State;
use crate::task::Task;
use crate::{Error, step_files};

const LIMIT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct OutputTask {
    /// Each file, with the paths that it may have.
    files: Vec<(Role, Vec<Vec<u8>>)>,
    scan: Scan,
    job: LocalJob,
    facts: Job,
    job_start: i64,
    /// When the script ended, if it has. The epilog may come long after.
    ended: Option<i64>,
    is_last: bool,
}

impl OutputTask {
    /// Gives `None` if this is not the job's batch host, or if its output is not to be read.
    pub fn new(config: &Config, state: &State, is_last: bool) -> Option<Self> {
        let (env, description) = (&state.job.env, state.description.as_ref());
        let is_batch_host = state.is_batch_host
            || description.is_some_and(|known| known.batch_host.as_ref() == Some(&env.node));
        let is_wanted = (config.output.progress || config.output.causes)
            && comment::may_read_output(&env.comment);
        if !is_batch_host || !is_wanted {
            return None;
        }
        let job = description.map_or_else(|| env.to_job(), |known| known.job.clone());
        let paths = |pattern: &[u8]| {
            let paths =
                stdout_pattern::candidates(pattern, env, &job, &env.node).unwrap_or_default();
            paths.into_iter().map(|path| path.into_os_string().into_vec()).collect()
        };
        let pattern = stdout_pattern::of_job(env, &job);
        let errors = env.stderr_pattern.as_deref().filter(|errors| *errors != pattern);
        // The error file comes first, so that its error counts if both have one.
        let files = [
            errors.map(|errors| (Role::Errors, paths(errors))),
            Some((
                Role::Output,
                state.stdout_path.clone().map_or_else(|| paths(pattern), |path| vec![path]),
            )),
            comment::progress_file(&env.comment).map(|own| (Role::Own, paths(own))),
        ];
        Some(Self {
            files: files.into_iter().flatten().collect(),
            scan: state.output.clone().unwrap_or_default(),
            job: state.job.clone(),
            facts: job.clone(),
            job_start: state.began?.secs(),
            ended: state.script_ended.map(Now::secs),
            is_last,
        })
    }
}

pub fn look(request: &OutputTask) -> Result<Scan, Error> {
    let mut command = Helper::this_program().command(Task::Output);
    Ok(serde_json::from_slice(&helper::answer(command.stdout(Stdio::piped()), request, LIMIT)?)?)
}

pub fn run(
    OutputTask { mut files, mut scan, job, facts, job_start, ended, is_last }: OutputTask,
) -> Result<(), Error> {
    let (reading, zone) = (&Site::load().config.output, &TimeZone::system());
    // slurm.conf is read while this process is still root, and only until the script has been.
    let script =
        scan.step_files.is_none().then(|| cluster::script_path(&conf::of_job(&job.env), &job.env));
    let as_user = job.owner().assume()?;
    if let Some(path) = script {
        let text =
            crate::script::text_of(&as_user, &path.into_os_string().into_vec()).ok().flatten();
        scan.step_files = text.map(|(text, _)| {
            script::step_files::of_script(&text, crate::script::home().as_deref())
        });
    }
    files.extend(step_files::latest(
        scan.step_files.as_deref().unwrap_or_default(),
        &job.env,
        &facts,
        job_start,
    ));
    let (now, nodes, mut seen) =
        (ended.unwrap_or_else(clock::epoch_secs), job.node_count, BTreeSet::new());
    for (role, paths) in files {
        // The user may have removed the file, or made it unreadable.
        let Some(mut file) =
            paths.iter().find_map(|path| as_user.read(&as_user::path(path)).ok()?)
        else {
            continue;
        };
        let metadata = file.metadata()?;
        let (inode, bytes, modified) = (metadata.ino(), metadata.len(), metadata.mtime());
        // An srun may name the job's own output file.
        if seen.insert((metadata.dev(), inode)) || role == Role::Own {
            scan.look_at(
                &mut file,
                &Look {
                    role,
                    inode,
                    bytes,
                    modified,
                    job_start,
                    now,
                    nodes,
                    is_last,
                    reading,
                    zone,
                },
            )?;
        }
    }
    Ok(serde_json::to_writer(std::io::stdout(), &scan)?)
}
