//! Charges the GPUs' use to the job's steps. The driver gives only PIDs, so each one's step is noted
//! while it lives.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_record::{STEPS_KEPT, Step, Steps};
use serde::{Deserialize, Serialize};

use crate::Surroundings;

/// More steps than this at once are not told apart.
const MAX_RUNNING: usize = 256;
/// A step may have run for this much longer than it was seen.
const UNSEEN_US: u64 = 2_200_000;
const BATCH: &str = "batch";

/// What one process used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub pid: u32,
    pub busy_us: u64,
    pub waiting_us: u64,
    pub peak_bytes: Option<u64>,
    /// This is given if the process has that memory now, on the GPU of this index.
    pub now_on_gpu: Option<u32>,
}

/// This is part of the checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepMeter {
    steps: BTreeMap<String, Sums>,
    running: BTreeSet<String>,
    of_pid: BTreeMap<u32, String>,
    /// The driver may account for a process one reading after it has left the GPU.
    last_pids: BTreeSet<u32>,
    seen: u64,
    /// Busy time that could be charged to no step, as where the driver's PIDs are not the node's.
    untied_us: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Sums {
    start: Option<i64>,
    us: u64,
    busy_us: u64,
    waiting_us: u64,
    peak_bytes: Option<u64>,
}

impl StepMeter {
    /// Takes one reading. `pids` are the job's processes on the GPUs now.
    pub fn add(
        &mut self,
        span_us: u64,
        pids: &BTreeSet<u32>,
        shares: &[Share],
        surroundings: &mut dyn Surroundings,
    ) {
        let running: BTreeSet<_> = surroundings.steps().into_iter().take(MAX_RUNNING).collect();
        for id in running.union(&self.running) {
            if !self.steps.contains_key(id) {
                let start =
                    Some((surroundings.now().us - span_us as i64 / 2).div_euclid(1_000_000));
                self.steps.insert(id.clone(), Sums { start, ..Sums::default() });
                self.seen += 1;
            }
            // A step that began or ended in between gets half of the time.
            let halves = u64::from(running.contains(id)) + u64::from(self.running.contains(id));
            self.steps.entry(id.clone()).or_default().us += span_us * halves / 2;
        }
        for &pid in pids {
            if !self.of_pid.contains_key(&pid) {
                self.of_pid.extend(surroundings.step_of(pid).map(|id| (pid, id)));
            }
        }
        let only = self.only_step(&running);
        let mut bytes_now = BTreeMap::<_, u64>::new();
        for share in shares {
            let Some(id) = self.of_pid.get(&share.pid).or(only.as_ref()) else {
                self.untied_us += share.busy_us;
                continue;
            };
            let Some(sums) = self.steps.get_mut(id) else { continue };
            sums.add(share);
            if let Some((gpu, bytes)) = share.now_on_gpu.zip(share.peak_bytes) {
                let together = bytes_now.entry((id, gpu)).or_default();
                *together += bytes;
                sums.peak_bytes = sums.peak_bytes.max(Some(*together));
            }
        }
        self.of_pid.retain(|pid, _| pids.contains(pid) || self.last_pids.contains(pid));
        self.last_pids.clone_from(pids);
        self.running = running;
        self.forget_shortest();
    }

    /// A process that was never seen belongs to the only step that ran then. The batch step counts
    /// as that only in a job that has had no other.
    fn only_step(&self, running: &BTreeSet<String>) -> Option<String> {
        let mut steps = running.union(&self.running).filter(|id| *id != BATCH || self.seen == 1);
        steps.next().filter(|_| steps.next().is_none()).cloned()
    }

    fn forget_shortest(&mut self) {
        let ended = self.steps.iter().filter(|(id, _)| !self.running.contains(*id));
        let mut ended: Vec<_> = ended.map(|(id, sums)| (sums.us, id.clone())).collect();
        ended.sort();
        for (_, id) in &ended[..ended.len().saturating_sub(STEPS_KEPT)] {
            self.steps.remove(id);
        }
    }

    pub fn seen(&self) -> u64 {
        self.seen
    }

    /// `live` are the shares of the processes that have not ended. `knows_busy` is false where the
    /// busy time of the node's GPUs is not known to be whole.
    pub fn usage(&self, gpus: u64, live: &[Share], knows_busy: bool) -> Steps {
        let untied = live.iter().filter(|share| !self.of_pid.contains_key(&share.pid));
        let untied_us = self.untied_us + untied.map(|share| share.busy_us).sum::<u64>();
        let tied_us: u64 = self.steps.values().map(|sums| sums.busy_us).sum();
        let knows_busy = knows_busy && untied_us <= UNSEEN_US + tied_us / 20;
        let step = |(id, sums): (&String, &Sums)| {
            let mut sums = *sums;
            live.iter()
                .filter(|share| self.of_pid.get(&share.pid) == Some(id))
                .for_each(|share| sums.add(share));
            // The driver gives each of several processes on a GPU nearly all of its utilisation.
            sums.busy_us = sums.busy_us.min((sums.us + UNSEEN_US) * gpus);
            let step = Step {
                start: sums.start,
                ms: sums.us / 1000,
                gpu_ms: sums.us / 1000 * gpus,
                busy_ms: knows_busy.then_some(sums.busy_us / 1000),
                waiting_ms: Some(sums.waiting_us.min(sums.busy_us) / 1000).filter(|&ms| ms > 0),
                peak_bytes: sums.peak_bytes,
            };
            (id.clone(), step)
        };
        self.steps.iter().map(step).collect()
    }
}

impl Sums {
    fn add(&mut self, share: &Share) {
        self.busy_us += share.busy_us;
        self.waiting_us += share.waiting_us;
        self.peak_bytes = self.peak_bytes.max(share.peak_bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gpuacct_os::clock::Now;

    /// The step that runs beside the batch step. Its process has its number.
    struct Running(Option<u32>);

    impl Surroundings for Running {
        fn now(&mut self) -> Now {
            Now { us: 9_000_000, skew_us: 0 }
        }
        fn belongs_to_job(&mut self, _: u32) -> Option<bool> {
            Some(true)
        }
        fn program(&mut self, _: u32) -> Option<String> {
            None
        }
        fn was_shared(&mut self, _: &str) -> bool {
            false
        }
        fn steps(&mut self) -> Vec<String> {
            self.0.iter().map(u32::to_string).chain([BATCH.to_owned()]).collect()
        }
        fn step_of(&mut self, pid: u32) -> Option<String> {
            Some(pid.to_string())
        }
    }

    #[test]
    fn processes_on_one_gpu_add_their_memory_and_share_its_time() {
        let mut meter = StepMeter::default();
        let share = |gpu| Share {
            pid: 7,
            busy_us: 1_000_000,
            peak_bytes: Some(100),
            now_on_gpu: Some(gpu),
            ..Share::default()
        };
        for _ in 0..100 {
            meter.add(1_000_000, &[7].into(), &[0, 0, 0, 1].map(share), &mut Running(Some(7)));
        }
        let step = &meter.usage(2, &[], true)["7"];
        assert_eq!((step.peak_bytes, step.busy_ms), (Some(300), Some(203_400)));
    }

    #[test]
    fn a_process_that_is_accounted_for_a_reading_late_stays_in_its_step() {
        let mut meter = StepMeter::default();
        meter.add(1_000_000, &[1].into(), &[], &mut Running(Some(1)));
        meter.add(1_000_000, &[].into(), &[], &mut Running(Some(2)));
        let share = Share { pid: 1, busy_us: 900_000, ..Share::default() };
        meter.add(1_000_000, &[].into(), &[share], &mut Running(Some(2)));
        let steps = meter.usage(1, &[], true);
        assert_eq!((steps["1"].busy_ms, steps["2"].busy_ms), (Some(900), Some(0)));
    }

    #[test]
    fn of_ten_thousand_steps_the_longest_stay_and_the_state_stays_small() {
        let mut meter = StepMeter::default();
        for id in 0..10_000 {
            for _ in 0..if id == 4321 { 60 } else { 2 } {
                meter.add(1_000_000, &[id].into(), &[], &mut Running(Some(id)));
            }
            let share = Share {
                pid: id,
                busy_us: 1_500_000,
                peak_bytes: Some(id.into()),
                ..Share::default()
            };
            meter.add(1_000_000, &BTreeSet::new(), &[share], &mut Running(None));
        }
        let steps = meter.usage(4, &[], true);
        let expected = Step {
            start: Some(8),
            ms: 60_000,
            gpu_ms: 240_000,
            busy_ms: Some(1500),
            waiting_ms: None,
            peak_bytes: Some(4321),
        };
        assert_eq!(
            (&steps["4321"], steps.len(), meter.seen()),
            (&expected, STEPS_KEPT + 1, 10_001)
        );
        assert!(serde_json::to_vec(&meter).unwrap().len() < 4096);
    }
}
