//! Reads the kernel's log, without ever waiting for it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

pub const PATH: &str = "/dev/kmsg";

pub struct KernelLog(File);

impl KernelLog {
    /// Starts at the oldest record that the kernel still has. Gives `None` where there is no such
    /// device, as in a container.
    pub fn from_start() -> io::Result<Option<Self>> {
        match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(PATH) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(Self(opened?))),
        }
    }

    pub fn from_now() -> io::Result<Option<Self>> {
        let mut log = Self::from_start()?;
        log.as_mut().map(|log| log.0.seek(SeekFrom::End(0))).transpose()?;
        Ok(log)
    }

    /// Passes on the records that have come, but no more than `most`.
    pub fn read(&mut self, most: usize, mut take: impl FnMut(&str)) {
        // Each read gives one record, and fails if the buffer is too small for it.
        let mut buffer = [0; 8192];
        for _ in 0..most {
            match self.0.read(&mut buffer) {
                Ok(length @ 1..) => {
                    String::from_utf8_lossy(&buffer[..length]).lines().for_each(&mut take)
                }
                // The kernel has overwritten some records, and goes on with the oldest that is left.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
    }
}

/// Gives a record's number, and how long after the boot it came. It reads as `4,812,5090,-;text`.
pub fn number_and_time(record: &str) -> Option<(u64, Duration)> {
    let mut numbers = record.split_once(';')?.0.split(',').skip(1).map(str::parse);
    Some((numbers.next()?.ok()?, Duration::from_micros(numbers.next()?.ok()?)))
}
