//! Decides where the report goes. Root touches no file of the user's: a child does, as the user.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::process::Stdio;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_os::as_user::Target;
use gpuacct_os::files;
use gpuacct_protocol::Error;
use gpuacct_protocol::message::ReportOrder;
use gpuacct_record::Job;
use gpuacct_slurm::{HookEnv, stdout_pattern};

use super::writer::Request;
use crate::job::LocalJob;
use crate::options::{self, Destination};
use crate::tasks::{self, Helper, Task};

/// The writer is given up after this long, since the home folder's server may be slow or gone.
const WRITE_LIMIT: Duration = Duration::from_secs(30);

/// The batch script's output, as well as it is known.
pub enum Stdout {
    /// The plugin passed this. It is an `O_PATH` descriptor, so holding it does nothing to the
    /// file.
    Descriptor(OwnedFd),
    /// This is where the descriptor led. It is used once the descriptor is gone.
    Path(Vec<u8>),
    /// Without the plugin there is only the `-o` pattern.
    Pattern,
}

impl Stdout {
    pub fn new(descriptor: Option<OwnedFd>, path: Option<Vec<u8>>) -> Self {
        let best = descriptor.map(Self::Descriptor).or(path.map(Self::Path));
        best.unwrap_or(Self::Pattern)
    }

    /// A descriptor pins its mount, which a site's epilog may want to remove. Call this before
    /// any wait that could outlast gpuacct's own epilog.
    ///
    /// A file on one of the job's private mounts has no path from here, so its descriptor is kept.
    pub fn let_go(&mut self) {
        if let Self::Descriptor(descriptor) = self
            && files::is_on_our_mounts(descriptor.as_fd())
        {
            *self = Self::new(None, Self::path_of(descriptor));
        }
    }

    /// Finds where the descriptor leads. This asks the kernel, not the file's server.
    pub fn path_of(descriptor: &OwnedFd) -> Option<Vec<u8>> {
        let link = std::fs::read_link(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
        Some(link.ok()?.into_os_string().into_vec())
    }
}

/// `stdout` is `None` for a job that has no batch script here.
pub fn write(
    config: &Config,
    job: &LocalJob,
    order: ReportOrder,
    stdout: Option<&Stdout>,
) -> Result<(), Error> {
    let env = &job.env;
    let mut command = Helper::this_program().command(Task::Report);
    command.stdout(Stdio::null());
    let target = match (options::destination(&env.comment), stdout) {
        (Destination::Nowhere, _) | (Destination::Stdout, None) => return Ok(()),
        (Destination::File(pattern), _) => {
            Target::OwnFile(expand(pattern, env, &order.job)?.remove(0))
        }
        (Destination::Stdout, Some(Stdout::Path(path))) => Target::Existing(vec![path.clone()]),
        (Destination::Stdout, Some(Stdout::Pattern)) => {
            Target::Existing(expand(stdout_pattern::of_job(env, &order.job), env, &order.job)?)
        }
        (Destination::Stdout, Some(Stdout::Descriptor(descriptor))) => {
            command.stdout(descriptor.try_clone()?);
            Target::Stdout
        }
    };
    let request = Request { user: job.owner(), target, order };
    let limit = WRITE_LIMIT + config.deadlines.quota;
    tasks::ask(&mut command, &request, limit)
}

fn expand(pattern: &[u8], env: &HookEnv, job: &Job) -> Result<Vec<Vec<u8>>, Error> {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let paths = stdout_pattern::candidates(pattern, env, job, &host.to_string_lossy())?;
    Ok(paths.into_iter().map(|path| path.into_os_string().into_vec()).collect())
}
