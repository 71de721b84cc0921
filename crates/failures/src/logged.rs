//! Reads the failures that the kernel has logged since the node last looked, with or without a job.

use gpuacct_gpu::kernel_log::LoggedFaults;
use gpuacct_os::kernel_log::{self, KernelLog};
use gpuacct_os::{clock, log};

use crate::memory::Memory;

/// The kernel's largest buffer, of 32 MiB, holds about this many records.
const MAX_RECORDS: usize = 1 << 20;

pub fn catch_up(memory: &mut Memory, now: i64) {
    let mut kernel = match KernelLog::from_start() {
        Ok(Some(kernel)) => kernel,
        Ok(None) => return,
        Err(error) => {
            return log::once("kmsg", format_args!("can't read {}: {error}", kernel_log::PATH));
        }
    };
    let (read, read_at) = memory.log_read.unwrap_or((None, i64::MIN));
    let (mut logged, mut last, uptime) = (LoggedFaults::default(), read, clock::uptime());
    kernel.read(MAX_RECORDS, |record| {
        let found = kernel_log::number_and_time(record);
        if let Some((number, time)) = found.filter(|&(number, _)| Some(number) > read) {
            // The log's clock drifts, but a new record can't be older than the last look.
            let time = now.saturating_sub_unsigned(uptime.saturating_sub(time).as_secs());
            logged.add(record, time.max(read_at));
            last = Some(number);
        }
    });
    memory.log_read = Some((last, now));
    logged.failures().for_each(|failure| memory.add_logged(failure, now));
}
