//! Tells the job's watcher what only a step knows. The socket and the messages are those of
//! `gpuacct_protocol::message`.

use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{
    self, AddressFamily, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr,
};
use slurm_spank::{Context, SpankHandle};

use crate::outcome::Outcome;

const BATCH_STEP: u32 = 0xffff_fffb;
/// A step's end is held up for this long at most, so that the watcher can still read its cgroup.
const READING_LIMIT: Duration = Duration::from_millis(500);
/// Its start is held up for this long at most, while the watcher opens the driver.
const BASELINE_LIMIT: Duration = Duration::from_secs(9);

#[derive(Default)]
pub struct Step {
    watcher: Option<UnixStream>,
    tasks_ended: u32,
}

impl Step {
    /// Only root can reach the watcher, but stdout isn't the job's file until the task is the user.
    pub fn announce_stdout(&mut self, spank: &SpankHandle) -> Outcome {
        if spank.job_stepid()? == BATCH_STEP {
            self.watcher = Some(tell(spank.job_id()?, "stdout")?);
        }
        Ok(())
    }

    /// The handle follows the file through a rename or a private mount. Being `O_PATH`, it keeps
    /// no pipe open and gives no access.
    pub fn hand_over_stdout(&mut self) -> Outcome {
        let Some(watcher) = self.watcher.take() else { return Ok(()) };
        let mut options = File::options();
        let handle = options.read(true).custom_flags(nix::libc::O_PATH).open("/proc/self/fd/1")?;
        Ok(send(&watcher, &[0], &[ControlMessage::ScmRights(&[handle.as_raw_fd()])])?)
    }

    /// Returns true if this was the step's last task on the node.
    pub fn task_ended(&mut self, spank: &SpankHandle) -> Result<bool, Box<dyn std::error::Error>> {
        self.tasks_ended += 1;
        let is_last = self.tasks_ended == spank.job_local_task_count()?;
        if is_last {
            if spank.job_stepid()? == BATCH_STEP {
                tell(spank.job_id()?, "script_ended")?;
            }
            let _ = ask(spank.job_id()?, "step_ended")?.read(&mut [0]);
        }
        Ok(is_last)
    }
}

/// At a site with prologs of its own, the watcher leaves the driver alone until a step is about to
/// start. That step waits for it, so that its first process is counted.
pub fn await_watcher(spank: &SpankHandle) -> Outcome {
    if spank.context()? != Context::Remote {
        return Ok(());
    }
    let job = spank.job_id()?;
    let mark = format!("/run/gpuacct/job-{job}/hold-steps");
    if std::fs::exists(&mark)? {
        let mut watcher = ask(job, "step_starts")?;
        watcher.set_read_timeout(Some(BASELINE_LIMIT))?;
        let _ = watcher.read(&mut [0]);
        // A watcher that hangs must not hold up the later steps too.
        std::fs::remove_file(mark)?;
    }
    Ok(())
}

/// Gives the connection on which the watcher answers. Reading it waits only briefly.
pub fn ask(job: u32, message: &str) -> io::Result<UnixStream> {
    let watcher = tell(job, message)?;
    watcher.set_nonblocking(false)?;
    watcher.set_read_timeout(Some(READING_LIMIT))?;
    Ok(watcher)
}

/// Never blocks, whatever state the watcher is in.
fn tell(job: u32, message: &str) -> io::Result<UnixStream> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let watcher =
        UnixStream::from(socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?);
    let address = UnixAddr::new(format!("/run/gpuacct/{job}.sock").as_str())?;
    socket::connect(watcher.as_raw_fd(), &address)?;
    let json = format!("\"{message}\"");
    let frame = [&[0; 4], &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat();
    send(&watcher, &frame, &[])?;
    Ok(watcher)
}

/// Without MSG_NOSIGNAL, a dead watcher would kill the user's task.
fn send(watcher: &UnixStream, bytes: &[u8], control: &[ControlMessage]) -> io::Result<()> {
    let data = [IoSlice::new(bytes)];
    socket::sendmsg::<()>(watcher.as_raw_fd(), &data, control, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}
