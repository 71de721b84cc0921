//! Decides where the report goes. Root touches no file of the user's: a child does, as the user.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use gpuacct_config::{Config, Destination};
use gpuacct_os::as_user::{self, Target};
use gpuacct_os::files;
use gpuacct_protocol::Error;
use gpuacct_protocol::message::ReportOrder;
use gpuacct_record::Job;
use gpuacct_slurm::{HookEnv, stdout_pattern};

use super::writer::{Notice, Request};
use crate::job::LocalJob;
use crate::options::{self, Choice};
use crate::tasks::{self, Helper, Task};

/// The writer is given up after this long, since the home folder's server may be slow or gone.
const WRITE_LIMIT: Duration = Duration::from_secs(30);

/// Output with one of these endings is read by a program, which a report would break.
const DATA_ENDINGS: [&str; 38] = [
    "csv", "tsv", "psv", "tab", "json", "jsonl", "ndjson", "xml", "yaml", "yml", "toml", "dat",
    "bin", "npy", "npz", "h5", "nc", "parquet", "pkl", "gz", "bz2", "xz", "zst", "zip", "tar",
    "fa", "fasta", "fq", "fastq", "sam", "bam", "vcf", "bed", "pdb", "xyz", "sdf", "png", "pdf",
];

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
    let places = Places { env: &job.env, job: &order.job, stdout };
    let mut remarks = options::mistakes(&job.env.comment);
    let targets = match options::choice(&job.env.comment, config.report_destination) {
        Choice::Place(Destination::File) => {
            let usual = places.targets(Destination::Auto).unwrap_or_default();
            [places.own_file(b"gpuacct-%j.txt")?].into_iter().chain(usual).collect()
        }
        Choice::Place(place) => places.targets(place)?,
        Choice::File(pattern) => {
            let own = places.own_file(pattern).map_err(|error| {
                remarks.push(format!("The report's file name was ignored: {error}."))
            });
            own.into_iter().chain(places.targets(Destination::Auto).unwrap_or_default()).collect()
        }
    };
    if targets.is_empty() {
        return Ok(());
    }
    let request = Request { user: job.owner(), targets, remarks, order };
    tasks::ask(&mut writer(Task::Report, stdout)?, &request, WRITE_LIMIT + config.deadlines.quota)
}

/// Adds a warning to a running job's output, wherever its report is to go. It fails if there is no
/// file to take it.
pub fn print_notice(
    job: &LocalJob,
    facts: &Job,
    stdout: &Stdout,
    text: String,
) -> Result<(), Error> {
    let places = Places { env: &job.env, job: facts, stdout: Some(stdout) };
    let mut targets = places.targets(Destination::Auto)?;
    // Output that is thrown away may leave the error file.
    targets.extend(places.targets(Destination::Stderr).unwrap_or_default());
    let notice = Notice { user: job.owner(), targets, text };
    tasks::ask(&mut writer(Task::Notice, Some(stdout))?, &notice, WRITE_LIMIT)
}

fn writer(task: Task, stdout: Option<&Stdout>) -> Result<Command, Error> {
    let mut command = Helper::this_program().command(task);
    command.stdout(Stdio::null());
    if let Some(Stdout::Descriptor(descriptor)) = stdout {
        command.stdout(descriptor.try_clone()?);
    }
    Ok(command)
}

struct Places<'a> {
    env: &'a HookEnv,
    job: &'a Job,
    stdout: Option<&'a Stdout>,
}

impl Places<'_> {
    /// Lists the files to try, the best first.
    fn targets(&self, place: Destination) -> Result<Vec<Target>, Error> {
        let stdout = match (place, self.stdout) {
            (Destination::None, _) | (_, None) => return Ok(Vec::new()),
            (_, Some(stdout)) => stdout,
        };
        let pattern = stdout_pattern::of_job(self.env, self.job);
        let (output, name) = match stdout {
            Stdout::Descriptor(descriptor) => (Target::Stdout, Stdout::path_of(descriptor)),
            Stdout::Path(path) => (Target::Existing(vec![path.clone()]), Some(path.clone())),
            Stdout::Pattern => {
                let paths = expand(pattern, self.env, self.job)?;
                (Target::Existing(paths.clone()), paths.into_iter().next())
            }
        };
        let errors = self.env.stderr_pattern.as_deref().filter(|errors| *errors != pattern);
        let error_file = |errors| expand(errors, self.env, self.job).map(Target::Existing);
        match (place, name.filter(|name| is_data(name)), errors) {
            (Destination::Stderr, _, Some(errors)) => Ok(vec![error_file(errors)?]),
            (Destination::Auto | Destination::Stderr, Some(data), _) => {
                let errors = errors
                    .filter(|errors| !is_data(errors))
                    .and_then(|errors| error_file(errors).ok());
                let beside = Target::OwnFile([data.as_slice(), b".gpuacct.txt"].concat());
                Ok(errors.into_iter().chain([beside]).collect())
            }
            _ => Ok(vec![output]),
        }
    }

    fn own_file(&self, pattern: &[u8]) -> Result<Target, Error> {
        Ok(Target::OwnFile(expand(pattern, self.env, self.job)?.remove(0)))
    }
}

fn is_data(path: &[u8]) -> bool {
    let path = as_user::path(path);
    let ending = path.extension().unwrap_or_default();
    DATA_ENDINGS.iter().any(|data| ending.eq_ignore_ascii_case(data))
}

fn expand(pattern: &[u8], env: &HookEnv, job: &Job) -> Result<Vec<Vec<u8>>, Error> {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let paths = stdout_pattern::candidates(pattern, env, job, &host.to_string_lossy())?;
    Ok(paths.into_iter().map(|path| path.into_os_string().into_vec()).collect())
}
