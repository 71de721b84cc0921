//! Copies a job's output files before a requeue empties them. A child does that, as the user.
//!
//! They are not renamed, since other jobs may be appending to the same file.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use gpuacct_delivery::helper::{self, Helper};
use gpuacct_os::{as_user, at};
use gpuacct_record::Job;
use gpuacct_scan::script::StepFile;
use gpuacct_slurm::{LocalJob, stdout_pattern};
use serde::{Deserialize, Serialize};

use super::destination::expand;
use crate::task::Task;
use crate::{Error, step_files};

const LIMIT: Duration = Duration::from_secs(40);

#[derive(Serialize, Deserialize)]
pub struct CopyTask {
    pub job: LocalJob,
    pub facts: Job,
    /// The files that the script's sruns name, if the script was read.
    pub step_files: Vec<StepFile>,
    pub job_start: i64,
    /// This is added to each file's name.
    pub suffix: String,
}

pub fn make(request: CopyTask) -> Result<(), Error> {
    let mut command = Helper::this_program().command(Task::Copy);
    Ok(helper::ask(command.stdout(Stdio::null()), &request, LIMIT)?)
}

pub fn run(CopyTask { job, facts, step_files, job_start, suffix }: CopyTask) -> Result<(), Error> {
    let (as_user, env) = (job.owner().assume()?, &job.env);
    let mut paths = BTreeSet::new();
    for pattern in
        [stdout_pattern::of_job(env, &facts)].into_iter().chain(env.stderr_pattern.as_deref())
    {
        let mut candidates =
            expand(pattern, env, &facts)?.into_iter().map(|path| as_user::path(&path));
        // Its name may have been misread, and the real file would then be lost.
        let missing = || Error::Refused("one of its files is not where it should be".to_owned());
        paths.insert(candidates.find(|path| path.exists()).ok_or_else(missing)?);
    }
    let unknown =
        |line| Error::Refused(format!("the files of the srun on line {line} can't be found"));
    paths.extend(step_files::all(&step_files, env, &facts, job_start).map_err(unknown)?);
    for path in paths {
        // A device or a pipe has nothing to keep.
        if let Some(file) = as_user.read(&path)? {
            let name = [path.into_os_string().into_vec(), suffix.clone().into()].concat();
            let name: PathBuf = as_user::path(&name);
            copy(file, &name).map_err(at(&name))?;
        }
    }
    Ok(())
}

fn copy(mut file: File, name: &Path) -> io::Result<()> {
    let mode = file.metadata()?.mode() & 0o666;
    let mut copy = File::options().write(true).create_new(true).mode(mode).open(name)?;
    let copied = io::copy(&mut file, &mut copy).and_then(|_| copy.sync_all());
    // Half a copy would only fill the user's quota.
    copied.inspect_err(|_| _ = fs::remove_file(name))
}
