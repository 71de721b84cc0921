//! The job's use of the node over time: how busy its cores were, and when it moved no data.

use gpuacct_record::units::{percent, sum_known};
use gpuacct_record::{Host, NodeUsage, Standstill, Timeline};
use serde::{Deserialize, Serialize};

/// Less than a MiB a second is no traffic to speak of.
const QUIET_BYTES_PER_MS: u64 = 1049;
const QUIET_SPANS_KEPT: usize = 16;

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// The last sample's time, CPU time and bytes.
    last: Option<(i64, Option<u64>, u64)>,
    cpu: Timeline,
    /// The longest spans without traffic. The latest comes last.
    quiet: Vec<(i64, i64)>,
    /// The samples with traffic since the latest span. One alone, as for a log, doesn't end it.
    noisy_samples: u64,
}

impl Pace {
    /// `host` has the job's figures up to that time.
    pub fn add(&mut self, now_ms: i64, host: &Host) {
        let moved = [host.read_bytes, host.written_bytes, host.net_rx_bytes, host.net_tx_bytes];
        let bytes = sum_known(moved).unwrap_or(0);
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
        match self.quiet.last_mut() {
            Some((_, until_ms)) if goes_on => *until_ms = now_ms,
            _ => {
                self.quiet.sort_by_key(|(from, to)| from - to);
                self.quiet.truncate(QUIET_SPANS_KEPT - 1);
                self.quiet.push((from_ms, now_ms));
            }
        }
    }

    /// Adds the CPU's series, and marks each stall that had traffic for over half of its time.
    pub fn report(&self, usage: &mut NodeUsage) {
        if usage.timeline.series().is_some() {
            usage.timeline.merge(&self.cpu);
        }
        for stall in usage.course.stalls.iter_mut().flatten() {
            stall.traffic = self.last.is_some() && self.quiet_ms(stall) * 2 < stall.length_ms();
        }
    }

    fn quiet_ms(&self, stall: &Standstill) -> u64 {
        let within = |&(from, to): &(i64, i64)| {
            (to.min(stall.to_ms) - from.max(stall.from_ms)).max(0) as u64
        };
        self.quiet.iter().map(within).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Says for stalls of a minute, from 20 s and from 90 s on, whether they had traffic.
    fn traffic(writes_at: fn(i64) -> bool) -> Vec<bool> {
        let (mut pace, mut bytes) = (Pace::default(), 0);
        for secs in 0..200 {
            bytes += u64::from(writes_at(secs)) * (50 << 20);
            pace.add(secs * 1000, &Host { written_bytes: Some(bytes), ..Host::default() });
        }
        let stall = |from_ms| Standstill {
            from_ms,
            to_ms: from_ms + 60_000,
            waiting: true,
            traffic: false,
            first: None,
        };
        let mut usage = NodeUsage::default();
        usage.course.stalls = Some(vec![stall(20_000), stall(90_000)]);
        pace.report(&mut usage);
        usage.course.stalls.unwrap().iter().map(|stall| stall.traffic).collect()
    }

    #[test]
    fn a_checkpoint_is_traffic_and_a_burst_now_and_then_is_not() {
        assert_eq!(traffic(|secs| secs <= 100), [true, false]);
        assert_eq!(traffic(|secs| secs % 4 == 0), [false, false]);
        assert_eq!(traffic(|secs| secs % 20 < 3), [false, false]);
    }
}
