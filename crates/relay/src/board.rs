//! The latest figures of every node's running jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuacct_os::log;
use gpuacct_protocol::relay::Readings;
use gpuacct_protocol::running::PackedFigures;

/// That is about 30,000 jobs on one node each.
const MAX_BYTES: usize = 64 << 20;
/// A silent node's figures are kept for this long, or for four of its periods.
const LEAST_LIFE: Duration = Duration::from_secs(600);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Board {
    nodes: BTreeMap<String, Arc<Posted>>,
    bytes: usize,
}

/// One node's last report.
pub struct Posted {
    pub at: Instant,
    life: Duration,
    pub jobs: Vec<PackedFigures>,
}

impl Posted {
    fn bytes(&self) -> usize {
        self.jobs.iter().map(|reading| size_of::<PackedFigures>() + reading.packed.len()).sum()
    }
}

impl Board {
    pub fn put(&mut self, Readings { node, period_secs, jobs, .. }: Readings, now: Instant) {
        let life =
            Duration::from_secs(period_secs.saturating_mul(4)).clamp(LEAST_LIFE, LONGEST_LIFE);
        let posted = Posted { at: now, life, jobs };
        self.bytes -= self.nodes.remove(&node).map_or(0, |old| old.bytes());
        if self.bytes + posted.bytes() > MAX_BYTES {
            return log::once(
                "board",
                format_args!(
                    "the relay holds {} MiB of figures, and drops further nodes'",
                    MAX_BYTES >> 20
                ),
            );
        }
        self.bytes += posted.bytes();
        self.nodes.insert(node, Arc::new(posted));
    }

    pub fn tidy(&mut self, now: Instant) {
        self.nodes.retain(|_, posted| now < posted.at + posted.life);
        self.bytes = self.nodes.values().map(|posted| posted.bytes()).sum();
    }

    /// The copy is cheap, so that nobody holds the board while a caller reads.
    pub fn copy(&self) -> Vec<Arc<Posted>> {
        self.nodes.values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_record::JobId;

    use super::*;

    fn report(node: &str, bytes: usize) -> Readings {
        let packed = "x".repeat(bytes);
        let jobs = vec![PackedFigures { job: JobId(1), uid: 1, account: None, packed }];
        Readings { node: node.to_owned(), period_secs: 30, jobs, failed: None }
    }

    #[test]
    fn a_full_board_keeps_its_nodes_up_to_date_and_makes_room_when_they_fall_silent() {
        let (mut board, now) = (Board::default(), Instant::now());
        for node in (0..70).chain(0..70) {
            board.put(report(&format!("n{node}"), 1 << 20), now);
        }
        assert_eq!(board.copy().len(), 63);
        board.put(report("n0", 1 << 20), now + LEAST_LIFE);
        board.tidy(now + LEAST_LIFE);
        board.put(report("n69", 1 << 20), now + LEAST_LIFE);
        assert_eq!(board.copy().len(), 2);
    }
}
