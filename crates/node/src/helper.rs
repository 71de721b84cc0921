//! The `watcher` program, which also does each task that needs a process of its own.
//!
//! Whatever calls the driver, libslurm or a user's file system may hang or crash, so it runs in a
//! child that can be left behind. A task reads JSON on standard input, and fails with one line on
//! standard error.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use gpuacct_slurm::libslurm::{CommentUpdate, LibSlurm};
use gpuacct_slurm::{Installation, child};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::message::Message;
use crate::{Error, imex, log, report, script, sys, watch};

const NAME: &str = "watcher";
/// libslurm itself tries a dead node for 10 s.
pub(crate) const SEND_LIMIT: Duration = Duration::from_secs(15);
const STORE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Task {
    Watch,
    Sample,
    Send,
    Store,
    Report,
    Script,
    Imex,
}

impl Task {
    const ALL: [Self; 7] = [
        Self::Watch,
        Self::Sample,
        Self::Send,
        Self::Store,
        Self::Report,
        Self::Script,
        Self::Imex,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Watch => "watch",
            Self::Sample => "sample",
            Self::Send => "send",
            Self::Store => "store",
            Self::Report => "report",
            Self::Script => "script",
            Self::Imex => "imex",
        }
    }
}

#[derive(Clone)]
pub struct Helper(PathBuf);

#[derive(Serialize, Deserialize)]
struct Parcel {
    node: String,
    socket: String,
    json: String,
}

impl Helper {
    /// For the watcher: its very own file, even after an upgrade has replaced it.
    pub fn this_program() -> Self {
        Self("/proc/self/exe".into())
    }

    /// For the hooks.
    pub fn beside_this_program() -> io::Result<Self> {
        Ok(Self(std::env::current_exe()?.with_file_name(NAME)))
    }

    /// For the command in `bin`.
    pub fn in_libexec() -> io::Result<Self> {
        let folder = std::env::current_exe()?.with_file_name("../libexec/gpuacct");
        Ok(Self(folder.join(NAME)))
    }

    /// With an empty environment, so that nothing of a job's reaches root's processes.
    pub fn command(&self, task: Task) -> Command {
        let mut command = Command::new(&self.0);
        command.arg0("gpuacct-watcher").arg(task.name()).env_clear();
        command
    }

    pub(crate) fn send(
        &self,
        slurm: &Installation,
        node: &str,
        socket: PathBuf,
        message: &Message,
        limit: Duration,
    ) -> Result<(), Error> {
        let parcel = Parcel {
            node: node.to_owned(),
            socket: socket.display().to_string(),
            json: serde_json::to_string(message)?,
        };
        self.use_libslurm(Task::Send, slurm, &parcel, limit)
    }

    pub(crate) fn store(&self, slurm: &Installation, update: &CommentUpdate) -> Result<(), Error> {
        self.use_libslurm(Task::Store, slurm, update, STORE_LIMIT)
    }

    fn use_libslurm(
        &self,
        task: Task,
        slurm: &Installation,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<(), Error> {
        let mut command = self.command(task);
        slurm.set_environment(&mut command);
        ask(command.stdout(Stdio::null()), &(slurm, request), limit)
    }
}

/// Runs a task to its end.
pub(crate) fn ask(
    command: &mut Command,
    request: &impl Serialize,
    limit: Duration,
) -> Result<(), Error> {
    answer(command, request, limit).map(drop)
}

/// As [`ask`], with what the task printed where its output is piped.
pub(crate) fn answer(
    command: &mut Command,
    request: &impl Serialize,
    limit: Duration,
) -> Result<Vec<u8>, Error> {
    use gpuacct_slurm::Error::{Failed, TimedOut};
    match child::run_with(command, &serde_json::to_vec(request)?, limit) {
        Ok(output) => Ok(output),
        Err(Failed { message, .. }) => Err(Error::Task(message)),
        Err(TimedOut { .. }) => Err(Error::Task(format!("no answer in {} s", limit.as_secs()))),
        Err(error) => Err(error.into()),
    }
}

pub fn main() -> ExitCode {
    let name = std::env::args_os().nth(1).unwrap_or_default();
    let Some(task) = Task::ALL.into_iter().find(|task| task.name() == name) else {
        eprintln!("This program is run by gpuacct's prolog and epilog. See `gpuacct --help`.");
        return ExitCode::from(2);
    };
    // Run as /proc/self/exe, it would show as "exe".
    let _ = nix::sys::prctl::set_name(
        &std::ffi::CString::new(format!("gpuacct-{}", task.name())).unwrap_or_default(),
    );
    log::panics();
    match (task, run(task)) {
        (_, Ok(())) => return ExitCode::SUCCESS,
        (Task::Watch | Task::Sample, Err(error)) => log::warn(error),
        (_, Err(error)) => _ = writeln!(io::stderr(), "{error}"),
    }
    ExitCode::FAILURE
}

fn run(task: Task) -> Result<(), Error> {
    match task {
        Task::Watch => {
            sys::detach();
            watch::run(input()?)
        }
        Task::Sample => watch::sampler::run(input()?),
        Task::Send => {
            let (slurm, parcel): (Installation, Parcel) = input()?;
            Ok(LibSlurm::open_to_send(&slurm)?.forward(
                &parcel.node,
                &parcel.socket,
                parcel.json.as_bytes(),
            )?)
        }
        Task::Store => {
            let (slurm, update): (Installation, CommentUpdate) = input()?;
            Ok(LibSlurm::open(&slurm)?.set_admin_comment(&update)?)
        }
        Task::Report => report::writer::run(input()?),
        Task::Script => script::run(input()?),
        Task::Imex => imex::run(input()?),
    }
}

fn input<T: DeserializeOwned>() -> Result<T, Error> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
