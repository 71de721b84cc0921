//! When a job last kept its CPUs busy or moved data. A job that does either may be loading data.

use gpuacct_record::units::{MIB, sum_known};
use gpuacct_record::{Host, Quiet};

pub struct Bustle {
    /// This is a share of one core.
    cpu_pct: u64,
    mib_per_sec: u64,
    last: Option<Sample>,
}

#[derive(Clone, Copy)]
struct Sample {
    at_ms: i64,
    cpu_ms: u64,
    bytes: u64,
    quiet: Option<Quiet>,
}

impl Bustle {
    /// From these rates on, a job counts as busy.
    pub fn above(cpu_pct: u64, mib_per_sec: u64) -> Self {
        Self { cpu_pct, mib_per_sec, last: None }
    }

    /// `host` has the job's figures so far. `is_measured` says that they cover all its processes.
    pub fn add(&mut self, at_ms: i64, host: &Host, is_measured: bool) {
        let (cpu_ms, bytes) = (host.cpu_ms.unwrap_or(0), bytes_moved(host));
        let last = self.last.unwrap_or(Sample { at_ms, cpu_ms, bytes, quiet: None });
        let (ms, before) = (at_ms.abs_diff(last.at_ms), last.quiet.unwrap_or_default());
        let uses_cpu = cpu_ms.saturating_sub(last.cpu_ms) * 100 >= ms * self.cpu_pct;
        let moves_data = bytes.saturating_sub(last.bytes) >= ms * self.mib_per_sec * MIB / 1000;
        let quiet = Quiet {
            cpu_ms: if uses_cpu { 0 } else { before.cpu_ms + ms },
            io_ms: if moves_data { 0 } else { before.io_ms + ms },
        };
        self.last = Some(Sample { at_ms, cpu_ms, bytes, quiet: is_measured.then_some(quiet) });
    }

    /// This is unknown unless there has been a sample since that time.
    pub fn quiet(&self, since_ms: i64) -> Option<Quiet> {
        self.last.filter(|last| last.at_ms >= since_ms)?.quiet
    }
}

/// Counts what went through files and the network, as far as that is known.
pub(crate) fn bytes_moved(host: &Host) -> u64 {
    let moved = [host.read_bytes, host.written_bytes, host.net_rx_bytes, host.net_tx_bytes];
    sum_known(moved).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_quiet_counts_from_its_last_use_and_is_unknown_when_stale_or_unmeasured() {
        let mut bustle = Bustle::above(50, 1);
        let mut add = |secs: i64, cpu_ms, mib, is_measured| {
            let host =
                Host { cpu_ms: Some(cpu_ms), read_bytes: Some(mib * MIB), ..Host::default() };
            bustle.add(secs * 1000, &host, is_measured);
            assert_eq!(bustle.quiet(secs * 1000 + 1), None);
            bustle.quiet(secs * 1000).map(|quiet| (quiet.cpu_ms / 1000, quiet.io_ms / 1000))
        };
        add(0, 0, 0, true);
        assert_eq!(add(10, 5000, 9, true), Some((0, 10)));
        assert_eq!(add(20, 9900, 19, true), Some((10, 0)));
        assert_eq!(add(30, 9900, 19, false), None);
        assert_eq!(add(40, 9900, 19, true), Some((10, 10)));
    }
}
