//! When a job last kept its CPUs busy or moved data. A job that does either may be loading data.

use gpuacct_config::Idle;
use gpuacct_record::units::{MIB, sum_known};
use gpuacct_record::{Host, Quiet, Stretch};
use serde::{Deserialize, Serialize};

use crate::spans::Spans;

/// The host and the GPUs are read at different moments, so a quiet time may seem this much shorter
/// within a stall than it did to the policy.
const READING_LAG_MS: u64 = 2000;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostActivity {
    last: Option<Sample>,
    without_load: Spans,
    without_traffic: Spans,
    unmeasured: Spans,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Sample {
    at_ms: i64,
    cpu_ms: u64,
    bytes: u64,
    quiet: Option<Quiet>,
}

impl HostActivity {
    /// `host` has the job's figures so far. `is_measured` says that they cover all its processes.
    pub fn add(&mut self, at_ms: i64, host: &Host, is_measured: bool, limits: &Idle) {
        let (cpu_ms, bytes) = (host.cpu_ms.unwrap_or(0), bytes_moved(host));
        let last = self.last.unwrap_or(Sample { at_ms, cpu_ms, bytes, quiet: None });
        let (ms, before) = (at_ms.abs_diff(last.at_ms), last.quiet.unwrap_or_default());
        let uses_cpu = cpu_ms.saturating_sub(last.cpu_ms) * 100 >= ms * limits.loading_cpu_pct;
        let moves_data =
            bytes.saturating_sub(last.bytes) >= ms * limits.loading_mib_per_sec * MIB / 1000;
        let quiet = Quiet {
            cpu_ms: if uses_cpu { 0 } else { before.cpu_ms + ms },
            io_ms: if moves_data { 0 } else { before.io_ms + ms },
        };
        self.last = Some(Sample { at_ms, cpu_ms, bytes, quiet: is_measured.then_some(quiet) });
        let lists = [
            (&mut self.without_load, !is_measured || !(uses_cpu || moves_data)),
            (&mut self.without_traffic, !is_measured || !moves_data),
            (&mut self.unmeasured, !is_measured),
        ];
        for (spans, _) in lists.into_iter().filter(|&(_, holds)| holds) {
            spans.add(last.at_ms, at_ms, false);
        }
    }

    /// This is unknown unless there has been a sample since that time.
    pub fn quiet(&self, since_ms: i64) -> Option<Quiet> {
        self.last.filter(|last| last.at_ms >= since_ms)?.quiet
    }

    /// Notes in each stall for how long the host was quiet in it.
    pub fn report(&self, stalls: &mut [Stretch]) {
        for stall in stalls.iter_mut().filter(|_| self.last.is_some()) {
            let longest = |spans: &Spans| spans.within(stall).max().unwrap_or(0) + READING_LAG_MS;
            let quiet = Quiet {
                cpu_ms: longest(&self.without_load),
                io_ms: longest(&self.without_traffic),
            };
            let is_measured = self.unmeasured.within(stall).sum::<u64>() * 2 < stall.length_ms();
            stall.quiet = is_measured.then_some(quiet);
        }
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
        let mut activity = HostActivity::default();
        let mut limits = Idle::default();
        (limits.loading_cpu_pct, limits.loading_mib_per_sec) = (50, 1);
        let mut add = |secs: i64, cpu_ms, mib, is_measured| {
            let host =
                Host { cpu_ms: Some(cpu_ms), read_bytes: Some(mib * MIB), ..Host::default() };
            activity.add(secs * 1000, &host, is_measured, &limits);
            assert_eq!(activity.quiet(secs * 1000 + 1), None);
            activity.quiet(secs * 1000).map(|quiet| (quiet.cpu_ms / 1000, quiet.io_ms / 1000))
        };
        add(0, 0, 0, true);
        assert_eq!(add(10, 5000, 9, true), Some((0, 10)));
        assert_eq!(add(20, 9900, 19, true), Some((10, 0)));
        assert_eq!(add(30, 9900, 19, false), None);
        assert_eq!(add(40, 9900, 19, true), Some((10, 10)));
    }
}
