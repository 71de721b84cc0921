//! Starts the `watcher` program for a task that needs a process of its own.
//!
//! Whatever calls the driver, libslurm or a user's file system may hang or crash, so it runs in a
//! child that can be left behind. A task reads JSON on standard input, and fails with one line on
//! standard error.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use gpuacct_delivery::Route;
use gpuacct_os::child;
use gpuacct_protocol::Error;
use gpuacct_protocol::message::Message;
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::CommentUpdate;
use serde::{Deserialize, Serialize};

const NAME: &str = "watcher";
const STORE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Task {
    Watch,
    Sample,
    Send,
    Store,
    Report,
    Script,
    Output,
    Imex,
    Standby,
    Recheck,
}

#[derive(Clone)]
pub struct Helper(PathBuf);

#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub node: String,
    pub socket: String,
    pub json: String,
}

impl Helper {
    /// The watcher uses its very own file, even after an upgrade has replaced it.
    pub fn this_program() -> Self {
        Self("/proc/self/exe".into())
    }

    /// The hooks find the program in their own folder.
    pub fn beside_this_program() -> io::Result<Self> {
        Ok(Self(std::env::current_exe()?.with_file_name(NAME)))
    }

    /// The command finds the program from its own place in `bin`.
    pub fn in_libexec() -> io::Result<Self> {
        let folder = std::env::current_exe()?.with_file_name("../libexec/gpuacct");
        Ok(Self(folder.join(NAME)))
    }

    /// The command has an empty environment, so that nothing of a job's reaches root's processes.
    pub fn command(&self, task: Task) -> Command {
        let mut command = Command::new(&self.0);
        command.arg0("gpuacct-watcher").arg(task.to_string()).env_clear();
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

/// The direct route: a helper on this node talks to slurmdbd through libslurm.
impl Route for Helper {
    fn store(&self, slurm: &Installation, update: &CommentUpdate) -> Result<(), Error> {
        self.use_libslurm(Task::Store, slurm, update, STORE_LIMIT)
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

/// Works like [`ask`], and returns what the task printed if its output is piped.
pub(crate) fn answer(
    command: &mut Command,
    request: &impl Serialize,
    limit: Duration,
) -> Result<Vec<u8>, Error> {
    use gpuacct_os::Error::{Failed, TimedOut};
    match child::run_with(command, &serde_json::to_vec(request)?, limit) {
        Ok(output) => Ok(output),
        Err(Failed { message, .. }) => Err(Error::Task(message)),
        Err(TimedOut { .. }) => Err(Error::Task(format!("no answer in {} s", limit.as_secs()))),
        Err(error) => Err(error.into()),
    }
}
