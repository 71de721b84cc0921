//! The job's use of the node over time: its series, and when it moved no data.

use std::collections::BTreeMap;

use gpuacct_record::units::{MIB, percent, sum_known};
use gpuacct_record::{Host, NodeUsage, Timeline};
use serde::{Deserialize, Serialize};

use crate::activity::bytes_moved;
use crate::spans::Spans;

/// Less than a MiB a second is no traffic to speak of.
const QUIET_BYTES_PER_MS: u64 = 1049;
const SLOWEST_SOURCE_MS: u64 = 50_000;

/// A series' name, the counter whose rise it shows, and the rise a second that makes one unit.
type Rate = (&'static str, fn(&Host) -> Option<u64>, u64);
const RATES: [Rate; 4] = [
    ("files_mib_s", file_bytes, MIB),
    ("net_mib_s", |host| sum_known([host.net_rx_bytes, host.net_tx_bytes]), MIB),
    ("io_stall_pct", |host| host.io_stall_ms, 10),
    ("node_w", |host| host.node_joules, 1),
];

/// The sum is unknown where the network file systems' part is not the job's own.
fn file_bytes(host: &Host) -> Option<u64> {
    let remote = sum_known([host.fs_read_bytes, host.fs_written_bytes]);
    let is_own = remote.is_none() || host.shared_nodes == Some(0);
    sum_known([remote, host.disk_read_bytes, host.disk_written_bytes]).filter(|_| is_own)
}

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// The last sample's time, CPU time and bytes.
    last: Option<(i64, Option<u64>, u64)>,
    /// This has the other series too.
    cpu: Timeline,
    /// Each of the rates' counters, with the time at which it last rose or was given up on.
    counters: BTreeMap<String, (i64, u64)>,
    /// The longest spans without traffic.
    quiet: Spans,
    /// The samples with traffic since the latest span. One alone, as for a log, doesn't end it.
    noisy_samples: u64,
}

impl Pace {
    /// `host` has the job's figures up to that time.
    pub fn add(&mut self, now_ms: i64, host: &Host) {
        self.add_rates(now_ms, host);
        let bytes = bytes_moved(host);
        let Some((from_ms, cpu_ms, bytes_before)) = self.last.replace((now_ms, host.cpu_ms, bytes))
        else {
            return;
        };
        let ms = now_ms.abs_diff(from_ms);
        let used = host.cpu_ms.map(|now| now.saturating_sub(cpu_ms.unwrap_or(0)));
        if let Some(pct) = used.zip(host.cores).and_then(|(used, cores)| percent(used, ms * cores))
        {
            self.cpu.add_named(from_ms, now_ms, &[("cpu_pct", Some(pct.min(100)))]);
        }
        if bytes.saturating_sub(bytes_before) > ms * QUIET_BYTES_PER_MS {
            self.noisy_samples += 1;
            return;
        }
        let goes_on = std::mem::take(&mut self.noisy_samples) <= 1;
        self.quiet.add(from_ms, now_ms, goes_on);
    }

    /// A slow source's counter stands still between its readings, so a rise is spread over the
    /// time since the one before.
    fn add_rates(&mut self, now_ms: i64, host: &Host) {
        let began_ms = self.last.map(|(ms, ..)| ms).filter(|_| self.counters.is_empty());
        for (name, counter, unit) in RATES {
            let Some(now) = counter(host) else { continue };
            let first = (began_ms.unwrap_or(now_ms), began_ms.map_or(now, |_| 0));
            let (from_ms, before) = self.counters.entry(name.to_owned()).or_insert(first);
            let ms = now_ms.abs_diff(*from_ms);
            if ms > 0 && (now > *before || ms >= SLOWEST_SOURCE_MS) {
                let rate =
                    (now.saturating_sub(*before) as f64 * 1000.0 / (ms * unit) as f64).round();
                self.cpu.add_named(*from_ms, now_ms, &[(name, Some(rate as u64))]);
                (*from_ms, *before) = (now_ms, now.max(*before));
            }
        }
    }

    /// Adds the host's series, and marks each stall that had traffic for over half of its time.
    pub fn report(&self, usage: &mut NodeUsage) {
        if usage.timeline.series().is_some() {
            // A counter that has stood still since its last rise was 0 for that time.
            let mut series = self.cpu.clone();
            let (until_ms, host) = (self.last.map_or(0, |(ms, ..)| ms), usage.node.host.as_ref());
            for (name, ..) in RATES
                .iter()
                .filter(|(name, counter, _)| *name != "node_w" && host.and_then(counter).is_some())
            {
                let from_ms = self.counters.get(*name).map_or(until_ms, |&(ms, _)| ms);
                series.add_named(from_ms, until_ms, &[(name, Some(0))]);
            }
            usage.timeline.merge(&series);
        }
        for stall in usage.course.stalls.iter_mut().flatten() {
            stall.traffic = self.last.is_some()
                && self.quiet.within(stall).sum::<u64>() * 2 < stall.length_ms();
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_record::Stretch;

    use super::*;

    /// Says for stalls of a minute, from 20 s and from 90 s on, whether they had traffic.
    fn traffic(writes_at: fn(i64) -> bool) -> Vec<bool> {
        let (mut pace, mut bytes) = (Pace::default(), 0);
        for secs in 0..200 {
            bytes += u64::from(writes_at(secs)) * (50 << 20);
            pace.add(secs * 1000, &Host { written_bytes: Some(bytes), ..Host::default() });
        }
        let stall = |from_ms| Stretch {
            from_ms,
            to_ms: from_ms + 60_000,
            waiting: true,
            ..Stretch::default()
        };
        let mut usage = NodeUsage::default();
        usage.course.stalls = Some(vec![stall(20_000), stall(90_000)]);
        pace.report(&mut usage);
        usage.course.stalls.unwrap().iter().map(|stall| stall.traffic).collect()
    }

    #[test]
    fn a_slow_sources_rise_is_spread_out_and_a_stall_is_0() {
        let (mut pace, mut usage) = (Pace::default(), NodeUsage::default());
        for secs in 0..=8 {
            let read = (secs > 0).then_some(u64::from(secs >= 4) * 40 * MIB);
            let host = Host { fs_read_bytes: read, shared_nodes: Some(0), ..Host::default() };
            pace.add(secs * 1000, &host);
            usage.node.host = Some(host);
        }
        usage.timeline.add(0, 8000, Default::default());
        pace.report(&mut usage);
        assert_eq!(
            usage.timeline.series().unwrap().more["files_mib_s"],
            [10, 10, 10, 10, 0, 0, 0, 0].map(Some)
        );
    }

    #[test]
    fn a_checkpoint_is_traffic_and_a_burst_now_and_then_is_not() {
        assert_eq!(traffic(|secs| secs <= 100), [true, false]);
        assert_eq!(traffic(|secs| secs % 4 == 0), [false, false]);
        assert_eq!(traffic(|secs| secs % 20 < 3), [false, false]);
    }
}
