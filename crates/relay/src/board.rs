//! The latest figures of every node's running jobs, and the GPUs that have failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuacct_os::log;
use gpuacct_protocol::relay::Readings;
use gpuacct_protocol::running::PackedFigures;
use gpuacct_record::{Fault, Record};

/// That is about 30,000 jobs on one node each.
const MAX_BYTES: usize = 64 << 20;
/// A silent node's figures are kept for this long, or for four of its periods.
const LEAST_LIFE: Duration = Duration::from_secs(600);
/// A fault usually ends its job, so its GPU stays marked for this long unless it works again.
const FAILURE_LIFE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Board {
    nodes: BTreeMap<String, Arc<Posted>>,
    bytes: usize,
    /// Each failure comes with the time at which its mark ends.
    failures: BTreeMap<(String, Option<u32>), (Fault, Instant)>,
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
    pub fn put(&mut self, Readings { node, period_secs, jobs }: Readings, now: Instant) {
        for &gpu in jobs.iter().flat_map(|reading| &reading.sound_gpus) {
            self.failures.remove(&(node.clone(), Some(gpu)));
        }
        if jobs.iter().any(|reading| !reading.sound_gpus.is_empty()) {
            self.failures.remove(&(node.clone(), None));
        }
        jobs.iter().for_each(|reading| self.mark(&reading.failures, now + FAILURE_LIFE));
        let life =
            Duration::from_secs(period_secs.saturating_mul(4)).clamp(LEAST_LIFE, FAILURE_LIFE);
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

    /// A record may have waited in a spool for days, so its marks count from its job's end.
    pub fn add_failures_of(&mut self, record: &Record, now: Instant, epoch_secs: i64) {
        let age = record.gpuacct.end.map_or(0, |end| epoch_secs.saturating_sub(end).max(0));
        if let Some(life) = FAILURE_LIFE.checked_sub(Duration::from_secs(age as u64)) {
            self.mark(&record.gpuacct.faults, now + life);
        }
    }

    fn mark(&mut self, faults: &[Fault], until: Instant) {
        // The gravest comes first, and so is put last.
        for fault in faults.iter().rev().filter(|fault| fault.is_hardware_failure()) {
            let gpu = (fault.node.clone(), fault.gpu);
            if self.failures.get(&gpu).is_none_or(|&(_, marked_until)| marked_until <= until) {
                self.failures.insert(gpu, (fault.clone(), until));
            }
        }
    }

    pub fn tidy(&mut self, now: Instant) {
        self.nodes.retain(|_, posted| now < posted.at + posted.life);
        self.bytes = self.nodes.values().map(|posted| posted.bytes()).sum();
        self.failures.retain(|_, (_, until)| now < *until);
    }

    /// The copy is cheap, so that nobody holds the board while a caller reads.
    pub fn copy(&self) -> (Vec<Arc<Posted>>, Vec<Fault>) {
        let failures = self.failures.values().map(|(fault, _)| fault.clone());
        (self.nodes.values().cloned().collect(), failures.collect())
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_record::{Blame, FaultKind, JobId};

    use super::*;

    fn report(node: &str, bytes: usize, failures: Vec<Fault>, sound_gpus: Vec<u32>) -> Readings {
        let packed = "x".repeat(bytes);
        let jobs = vec![PackedFigures {
            job: JobId(1),
            uid: 1,
            account: None,
            failures,
            sound_gpus,
            packed,
        }];
        Readings { node: node.to_owned(), period_secs: 30, jobs }
    }

    #[test]
    fn a_full_board_keeps_its_nodes_up_to_date_and_makes_room_when_they_fall_silent() {
        let (mut board, now) = (Board::default(), Instant::now());
        for node in (0..70).chain(0..70) {
            board.put(report(&format!("n{node}"), 1 << 20, Vec::new(), Vec::new()), now);
        }
        assert_eq!(board.copy().0.len(), 63);
        board.put(report("n0", 1 << 20, Vec::new(), Vec::new()), now + LEAST_LIFE);
        board.tidy(now + LEAST_LIFE);
        board.put(report("n69", 1 << 20, Vec::new(), Vec::new()), now + LEAST_LIFE);
        assert_eq!(board.copy().0.len(), 2);
    }

    #[test]
    fn a_failed_gpu_stays_marked_until_it_works_again() {
        let (mut board, now) = (Board::default(), Instant::now());
        let lost = Fault {
            gpu: Some(2),
            ..Fault::of_node(Blame::Hardware, FaultKind::GpuLost, 5, "n1".to_owned())
        };
        board.put(report("n1", 1, vec![lost.clone()], Vec::new()), now);
        board.put(report("n1", 1, Vec::new(), vec![0, 1]), now);
        board.put(report("n2", 1, Vec::new(), vec![2]), now);
        assert_eq!(board.copy().1, [lost]);
        board.put(report("n1", 1, Vec::new(), vec![2]), now);
        assert_eq!(board.copy().1, []);
    }

    #[test]
    fn a_late_record_marks_its_gpu_only_for_the_rest_of_the_day_after_its_job() {
        const HOUR: i64 = 3600;
        let (mut board, now) = (Board::default(), Instant::now());
        let mut marks_after_record_of = |end| {
            let mut record = Record::default();
            let lost = Fault::of_node(Blame::Hardware, FaultKind::GpuLost, end, "n1".to_owned());
            (record.gpuacct.end, record.gpuacct.faults) = (Some(end), vec![lost]);
            board.add_failures_of(&record, now, 100 * HOUR);
            board.copy().1.iter().map(|fault| fault.time / HOUR).collect::<Vec<_>>()
        };
        assert_eq!(marks_after_record_of(75 * HOUR), [0; 0]);
        assert_eq!(marks_after_record_of(80 * HOUR), [80]);
        assert_eq!(marks_after_record_of(77 * HOUR), [80]);
        for (hours, marks) in [(3, 1), (4, 0)] {
            board.tidy(now + Duration::from_secs(hours * 3600));
            assert_eq!(board.copy().1.len(), marks);
        }
    }
}
