//! Decides where the report goes. Root touches no file of the user's: a child does, as the user.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use gpuacct_config::{Config, Destination};
use gpuacct_delivery::helper;
use gpuacct_delivery::helper::Helper;
use gpuacct_os::as_user::Target;
use gpuacct_os::files;
use gpuacct_protocol::Ended;
use gpuacct_record::Job;
use gpuacct_scan::comment;
use gpuacct_scan::comment::Choice;
use gpuacct_slurm::{HookEnv, LocalJob, stdout_pattern};

use super::components;
use super::log_file::{Names, Stream};
use super::place::Place;
use super::writer::{Additions, Notice, ReportTask};
use crate::Error;
use crate::task::Task;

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
    order: Ended,
    stdout: Option<&Stdout>,
    additions: Additions,
) -> Result<(), Error> {
    let files = Files { env: &job.env, job: &order.job, stdout };
    let mut remarks = gpuacct_advice::option_remarks(&job.env.comment);
    let usual = || files.places(Destination::Auto).unwrap_or_default();
    let places: Vec<_> = match comment::choice(&job.env.comment, config.report_destination) {
        Choice::Place(Destination::None) => Vec::new(),
        Choice::Place(Destination::File) => {
            [files.own_file(b"gpuacct-%j.txt")?].into_iter().chain(usual()).collect()
        }
        Choice::Place(place) => files.places(place)?,
        Choice::File(pattern) => {
            let own = files.own_file(pattern).map_err(|error| {
                remarks.push(format!("The report's file name was ignored: {error}."))
            });
            own.into_iter().chain(usual()).collect()
        }
    };
    if places.is_empty() {
        return Ok(());
    }
    let components = if job.env.leads_components {
        components::await_others(config, job, &order)
    } else {
        Vec::new()
    };
    let request = ReportTask { user: job.owner(), places, remarks, order, components, additions };
    Ok(helper::ask(
        &mut writer(Task::Report, stdout)?,
        &request,
        WRITE_LIMIT + config.deadlines.quota,
    )?)
}

/// Puts a warning in a running job's log, or beside its output. It fails if no file takes it.
pub fn print_notice(
    job: &LocalJob,
    facts: &Job,
    stdout: &Stdout,
    of_site: Destination,
    text: String,
) -> Result<(), Error> {
    let files = Files { env: &job.env, job: facts, stdout: Some(stdout) };
    let mut places = files.places(match comment::choice(&job.env.comment, of_site) {
        Choice::Place(place) => place,
        Choice::File(_) => Destination::File,
    })?;
    // Output that is thrown away may leave the error file.
    places.extend(files.errors().map(Place::Beside));
    let notice = Notice { user: job.owner(), places, text };
    Ok(helper::ask(&mut writer(Task::Notice, Some(stdout))?, &notice, WRITE_LIMIT)?)
}

fn writer(task: Task, stdout: Option<&Stdout>) -> Result<Command, Error> {
    let mut command = Helper::this_program().command(task);
    command.stdout(Stdio::null());
    if let Some(Stdout::Descriptor(descriptor)) = stdout {
        command.stdout(descriptor.try_clone()?);
    }
    Ok(command)
}

struct Files<'a> {
    env: &'a HookEnv,
    job: &'a Job,
    stdout: Option<&'a Stdout>,
}

impl Files<'_> {
    /// Lists the places to try, the best first.
    fn places(&self, wanted: Destination) -> Result<Vec<Place>, Error> {
        let output = match self.stdout {
            None => return Ok(Vec::new()),
            Some(Stdout::Descriptor(_)) => Target::Stdout,
            Some(Stdout::Path(path)) => Target::Existing(vec![path.clone()]),
            Some(Stdout::Pattern) => Target::Existing(expand(self.pattern(), self.env, self.job)?),
        };
        let array = self.job.array_task.map(|task| task.array);
        let ids = [self.job.id].into_iter().chain(array).map(|id| id.0).collect();
        let names = Names { ids, work_dir: self.env.work_dir.clone() };
        let if_log = |target, stream| Place::IfLog(target, stream, names.clone());
        Ok(match (wanted, self.errors()) {
            (Destination::None, _) => vec![Place::Beside(output)],
            (Destination::Stdout, _) => vec![Place::Chosen(output)],
            (Destination::Stderr, Some(errors)) => vec![Place::Chosen(errors)],
            (Destination::Auto | Destination::Stderr | Destination::File, errors) => {
                let errors = errors.map(|errors| if_log(errors, Stream::Errors));
                let first = if_log(output.clone(), Stream::Output);
                [first].into_iter().chain(errors).chain([Place::Beside(output)]).collect()
            }
        })
    }

    fn pattern(&self) -> &[u8] {
        stdout_pattern::of_job(self.env, self.job)
    }

    /// Gives the error file, if the job has one apart from its output.
    fn errors(&self) -> Option<Target> {
        let own = self.env.stderr_pattern.as_deref().filter(|errors| *errors != self.pattern())?;
        expand(own, self.env, self.job).ok().map(Target::Existing)
    }

    fn own_file(&self, pattern: &[u8]) -> Result<Place, Error> {
        Ok(Place::Chosen(Target::OwnFile(expand(pattern, self.env, self.job)?.remove(0))))
    }
}

pub(super) fn expand(pattern: &[u8], env: &HookEnv, job: &Job) -> Result<Vec<Vec<u8>>, Error> {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let paths = stdout_pattern::candidates(pattern, env, job, &host.to_string_lossy())?;
    Ok(paths.into_iter().map(|path| path.into_os_string().into_vec()).collect())
}
