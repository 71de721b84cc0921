//! When a job last kept its CPUs busy or moved data. A job that does either may be loading data.

use gpuacct_config::Idle;
use gpuacct_record::units::{MIB, sum_known};
use gpuacct_record::{Host, Quiet, Stretch};
use serde::{Deserialize, Serialize};

use crate::spans::Spans;

/// The host and the GPUs are read at different moments, so a quiet time may seem this much shorter
/// within a stall than it did to the policy.
const READING_LAG_MS: u64 = 2000;
/// A sample that is asked for may come within a millisecond of a regular one. Over so short a time,
/// any use at all would pass for loading data.
const SHORTEST_RATE_MS: u64 = 250;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostActivity {
    /// The sample from which the next rates are taken.
    last: Option<Sample>,
    #[serde(skip)]
    sampled_ms: Option<i64>,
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
        self.sampled_ms = Some(at_ms);
        if ms < SHORTEST_RATE_MS && is_measured && last.quiet.is_some() {
            return;
        }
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
        self.last.filter(|_| self.sampled_ms >= Some(since_ms))?.quiet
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

    /// Gives the quiet times after samples of a time, the CPU time and the bytes so far.
    fn quiet_after(samples: impl IntoIterator<Item = (i64, u64, u64)>) -> Option<(u64, u64)> {
        let (mut activity, mut latest_ms) = (HostActivity::default(), 0);
        for (at_ms, cpu_ms, bytes) in samples {
            let host = Host { cpu_ms: Some(cpu_ms), read_bytes: Some(bytes), ..Host::default() };
            activity.add(at_ms, &host, true, &Idle::default());
            latest_ms = at_ms;
        }
        activity.quiet(latest_ms).map(|quiet| (quiet.cpu_ms, quiet.io_ms))
    }

    #[test]
    fn a_sample_right_after_another_does_not_end_a_quiet_time() {
        for next in [(9000, 0, 0), (9002, 1, 0), (9002, 0, 34_879)] {
            assert_eq!(quiet_after([(0, 0, 0), (9000, 0, 0), next]), Some((9000, 9000)));
        }
    }

    #[test]
    fn use_that_such_a_sample_sees_counts_in_the_next() {
        let burst = [(0, 0, 0), (9000, 0, 0), (9002, 0, 2 * MIB), (10_000, 0, 2 * MIB)];
        assert_eq!(quiet_after(burst), Some((10_000, 0)));
        let steady = (0..=900).map(|n| (n as i64 * 10, n * 6, n * 11_000));
        assert_eq!(quiet_after(steady), Some((0, 0)));
    }

    #[test]
    fn such_a_sample_still_says_whether_the_job_is_measured() {
        let (mut activity, host) = (HostActivity::default(), Host::default());
        for (at_ms, is_measured) in [(0, true), (9000, true), (9001, false), (9002, true)] {
            activity.add(at_ms, &host, is_measured, &Idle::default());
            assert_eq!(activity.quiet(at_ms).is_some(), is_measured, "at {at_ms} ms");
        }
    }
}
