//! Reads the kernel's log for faults of GPUs and NVSwitches. The watcher does this, since a lost GPU
//! can hang the sampler.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Instant;

use gpuacct_os::log;
use gpuacct_record::NodeUsage;

use crate::job::Gpus;
use crate::watch::observer::{Observer, WatchContext};

const PATH: &str = "/dev/kmsg";
/// A storm of messages must not keep the watcher from its other work.
const MAX_READS_AT_ONCE: usize = 4096;

/// The log is read whenever the watcher is awake anyway, which is every 15 s at least.
#[derive(Default)]
pub struct KernelLog(Option<File>);

impl Observer for KernelLog {
    fn on_start(&mut self, context: &mut WatchContext) {
        if !matches!(context.state.gpus, Gpus::Allocated(_)) {
            return;
        }
        match open() {
            Ok(file) => self.0 = Some(file),
            // A container may have no such device.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                log::job(context.state.job.id(), format_args!("can't read {PATH}: {error}"))
            }
        }
    }

    fn attend(&mut self, context: &mut WatchContext) {
        if self.read(context) {
            context.state.save();
        }
    }

    fn before_release(&mut self, context: &mut WatchContext, _: &mut NodeUsage, _: Instant) {
        self.read(context);
    }
}

impl KernelLog {
    /// Returns whether there was a fault.
    fn read(&mut self, WatchContext { state, .. }: &mut WatchContext) -> bool {
        let Some(file) = &mut self.0 else { return false };
        // Each read gives one record, and fails if the buffer is too small for it.
        let (mut buffer, mut found, now) = ([0; 8192], false, state.clock.now().secs());
        for _ in 0..MAX_READS_AT_ONCE {
            match file.read(&mut buffer) {
                Ok(length @ 1..) => {
                    for line in String::from_utf8_lossy(&buffer[..length]).lines() {
                        found |= state.logged_xids.add(line, now);
                    }
                }
                // The kernel has overwritten some records, and goes on with the oldest that is left.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
        found
    }
}

fn open() -> io::Result<File> {
    let mut file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(PATH)?;
    file.seek(SeekFrom::End(0))?;
    Ok(file)
}
