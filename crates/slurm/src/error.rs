//! What can go wrong between gpuacct and Slurm.

use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not set or not valid; only slurmd should run this program")]
    Environment(&'static str),
    #[error(transparent)]
    HostList(#[from] crate::hostlist::BadList),
    #[error("this node, {node}, is not in the job's list, {list}")]
    NotInJob { node: String, list: String },
    #[error("the output file's name is longer than {} bytes", libc::PATH_MAX)]
    PatternTooLong,
    #[error("{program}: {source}")]
    Run { program: String, source: std::io::Error },
    #[error("{program} did not finish in {:.1} s", limit.as_secs_f32())]
    TimedOut { program: String, limit: Duration },
    #[error("{program} failed: {message}")]
    Failed { program: String, message: String },
    #[error("{program} printed something unexpected: {what}")]
    Output { program: &'static str, what: String },
    #[error("libslurm: {0}")]
    Library(String),
    #[error("{0}")]
    Dump(String),
    #[error("{0}")]
    Io(#[from] std::io::Error),
}

/// Why one of Slurm's commands refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Complaint {
    /// slurmctld doesn't know the job, or has forgotten it.
    UnknownJob,
    BadTime,
    /// There is no such user, account, cluster or state.
    UnknownName,
    /// The period is too long for slurmdbd, or has too many jobs.
    TooMuch,
}

impl Error {
    /// Slurm's commands exit with 1 for every failure, so only their words tell them apart. This is
    /// the one place that looks at those words.
    pub fn complaint(&self) -> Option<Complaint> {
        let Self::Failed { message, .. } = self else { return None };
        let message = message.to_lowercase();
        let says = |words| message.contains(words);
        if says("invalid job id") {
            Some(Complaint::UnknownJob)
        } else if says("too wide of a date range") || says("exceeds size limit") {
            Some(Complaint::TooMuch)
        } else if says("invalid") && says("time") {
            Some(Complaint::BadTime)
        } else {
            (says("invalid") || says("unknown")).then_some(Complaint::UnknownName)
        }
    }
}

impl From<gpuacct_os::Error> for Error {
    fn from(error: gpuacct_os::Error) -> Self {
        use gpuacct_os::Error as Os;
        match error {
            Os::Run { program, source } => Self::Run { program, source },
            Os::TimedOut { program, limit } => Self::TimedOut { program, limit },
            Os::Failed { program, message } => Self::Failed { program, message },
            Os::Io(error) => Self::Io(error),
            Os::File { .. } => Self::Io(std::io::Error::other(error)),
        }
    }
}
