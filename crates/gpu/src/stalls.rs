//! Finds the times in which none of a node's GPUs worked, and a beat among them.

use gpuacct_record::{Beat, SHORTEST_STALL_MS, Standstill, Stopped};
use serde::{Deserialize, Serialize};

use crate::work::Doing;

const STALLS_KEPT: usize = 8;
/// Work this short doesn't end a stall, if it is also under a twentieth of the time since the last
/// work. A keep-alive script makes such blips.
const LONGEST_BLIP_MS: i64 = 4000;
/// A wait and an idle time are two stalls, if each lasts this long.
const SHORTEST_PART_MS: i64 = 30_000;
const FEWEST_BEATS: u64 = 4;
/// In a beat, the times between pauses have a standard deviation of this share at most.
const BEAT_TOLERANCE: f64 = 0.25;

/// This is part of the checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stalls {
    longest: Vec<Standstill>,
    open: Option<Standstill>,
    /// For each GPU, when it last worked, and for how long it has waited in the open stall.
    gpus: Vec<(Option<i64>, u64)>,
    /// When the open stall began, or its last blip ended.
    unbroken_from_ms: i64,
    /// Since when the GPUs have waited in an idle stall, or have idled in a waiting one.
    changed_at_ms: Option<i64>,
    /// The open stall began where another ended, so the two are one pause.
    is_later_part: bool,
    judged_any: bool,
    pauses: Pauses,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Pauses {
    count: u64,
    total_ms: u64,
    first_ms: i64,
    last_ms: i64,
    /// The squares of the seconds from one pause to the next, added up.
    squares: f64,
}

impl Stalls {
    /// `gpus` has each GPU's index, and what it did between the two times. A GPU that can't be
    /// judged counts as working.
    pub fn add(&mut self, from_ms: i64, to_ms: i64, gpus: &[(u32, Doing)]) {
        self.gpus.resize(gpus.len(), (None, 0));
        let works = |doing: Doing| matches!(doing, Doing::Working | Doing::Unknown);
        self.judged_any |= gpus.iter().all(|&(_, doing)| doing != Doing::Unknown);
        let unbroken_from_ms = self.unbroken_from_ms;
        let is_blip = |stall: &Standstill| {
            to_ms - stall.to_ms <= LONGEST_BLIP_MS.min((stall.to_ms - unbroken_from_ms) / 20)
        };
        let any_works = gpus.iter().any(|&(_, doing)| works(doing));
        // Nobody knows what the GPUs did in a hole in the readings.
        let ends = |stall: &mut Standstill| (any_works || from_ms > stall.to_ms) && !is_blip(stall);
        if let Some(stall) = self.open.take_if(ends) {
            self.close(stall);
            (self.changed_at_ms, self.is_later_part) = (None, false);
        }
        for ((worked, waited_ms), &(_, doing)) in self.gpus.iter_mut().zip(gpus) {
            *worked = if works(doing) && self.open.is_none() { Some(to_ms) } else { *worked };
            *waited_ms = if self.open.is_some() { *waited_ms } else { 0 };
            *waited_ms += if doing == Doing::Waiting { to_ms.abs_diff(from_ms) } else { 0 };
        }
        if any_works {
            return;
        }
        let blips = self.open.as_ref().is_some_and(|stall| stall.blips || stall.to_ms < from_ms);
        if self.open.as_ref().is_none_or(|stall| stall.to_ms < from_ms) {
            self.unbroken_from_ms = from_ms;
        }
        let later_part = self.split(from_ms, to_ms, gpus);
        let from_ms =
            self.open.as_ref().map(|stall| stall.from_ms).or(later_part).unwrap_or(from_ms);
        let waits = |waited_ms: u64| waited_ms * 2 >= to_ms.abs_diff(from_ms).max(1);
        let stopped = |(&(worked, waited_ms), &(gpu, _)): (&(Option<i64>, u64), &(u32, Doing))| {
            Some(Stopped {
                went_on_to_wait: waits(waited_ms),
                at_ms: worked?,
                node: String::new(),
                gpu,
                tied: false,
            })
        };
        self.open = Some(Standstill {
            from_ms,
            to_ms,
            waiting: self.gpus.iter().any(|&(_, waited_ms)| waits(waited_ms)),
            traffic: false,
            blips,
            first: self.gpus.iter().zip(gpus).filter_map(stopped).reduce(Stopped::first_of),
        });
    }

    /// Ends the open stall where the GPUs began or ceased to wait, and returns that time.
    fn split(&mut self, from_ms: i64, to_ms: i64, gpus: &[(u32, Doing)]) -> Option<i64> {
        let any_waits = gpus.iter().any(|&(_, doing)| doing == Doing::Waiting);
        let has_changed = self.open.as_ref()?.waiting != any_waits;
        self.changed_at_ms = self.changed_at_ms.or(Some(from_ms)).filter(|_| has_changed);
        let at_ms = self.changed_at_ms.take_if(|at_ms| to_ms - *at_ms >= SHORTEST_PART_MS)?;
        let earlier = Standstill { to_ms: at_ms, ..self.open.take()? };
        self.close(earlier);
        self.is_later_part = true;
        for ((_, waited_ms), &(_, doing)) in self.gpus.iter_mut().zip(gpus) {
            *waited_ms = if doing == Doing::Waiting { to_ms.abs_diff(at_ms) } else { 0 };
        }
        Some(at_ms)
    }

    fn close(&mut self, stall: Standstill) {
        if stall.length_ms() < SHORTEST_STALL_MS {
            return;
        }
        match (&stall.first, self.is_later_part) {
            (None, _) => {}
            (Some(_), true) => self.pauses.total_ms += stall.length_ms(),
            (Some(_), false) => self.pauses.add(&stall),
        }
        self.longest.push(stall);
        Standstill::keep_longest(&mut self.longest, STALLS_KEPT);
    }

    pub fn longest(&self, node: &str) -> Option<Vec<Standstill>> {
        let open = self.open.iter().filter(|stall| stall.length_ms() >= SHORTEST_STALL_MS);
        let mut stalls: Vec<_> = self.longest.iter().chain(open).cloned().collect();
        Standstill::keep_longest(&mut stalls, STALLS_KEPT);
        stalls
            .iter_mut()
            .flat_map(|stall| &mut stall.first)
            .for_each(|first| first.node = node.to_owned());
        self.judged_any.then_some(stalls)
    }

    pub fn beat(&self) -> Option<Beat> {
        let Pauses { count, total_ms, first_ms, last_ms, squares } = self.pauses;
        let gaps = count.checked_sub(1).filter(|_| count >= FEWEST_BEATS)? as f64;
        let mean = last_ms.abs_diff(first_ms) as f64 / 1000.0 / gaps;
        let is_regular = squares / gaps - mean * mean <= (mean * BEAT_TOLERANCE).powi(2);
        is_regular.then_some(Beat {
            paused_secs: total_ms / 1000,
            pauses: count,
            every_secs: mean.round() as u64,
        })
    }
}

impl Pauses {
    fn add(&mut self, pause: &Standstill) {
        if self.count == 0 {
            (self.first_ms, self.last_ms) = (pause.from_ms, pause.from_ms);
        }
        self.squares += (pause.from_ms.abs_diff(self.last_ms) as f64 / 1000.0).powi(2);
        (self.count, self.total_ms, self.last_ms) =
            (self.count + 1, self.total_ms + pause.length_ms(), pause.from_ms);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Doing::{Nothing, Unknown, Waiting, Working};

    /// Each part is its seconds, and what two GPUs did.
    fn after(parts: impl IntoIterator<Item = (i64, [Doing; 2])>) -> Stalls {
        let (mut stalls, mut now_ms) = (Stalls::default(), 0);
        for (secs, [first, second]) in parts {
            for _ in 0..secs {
                stalls.add(now_ms, now_ms + 1000, &[(0, first), (1, second)]);
                now_ms += 1000;
            }
        }
        stalls
    }

    /// Gives the longest stall's seconds, whether it was a wait, and the GPU that stopped first.
    fn longest(stalls: &Stalls) -> Option<(i64, i64, bool, Option<u32>)> {
        let stall = stalls.longest("n1")?.into_iter().next()?;
        Some((
            stall.from_ms / 1000,
            stall.to_ms / 1000,
            stall.waiting,
            stall.first.map(|first| first.gpu),
        ))
    }

    #[test]
    fn five_minutes_stay_visible_among_two_days_of_short_pauses() {
        let day = || [(50, [Working; 2]), (10, [Nothing; 2])].into_iter().cycle().take(2 * 1440);
        let hang = [(50, [Working; 2]), (300, [Waiting, Nothing])];
        let stalls = after(day().chain(hang).chain(day()));
        assert_eq!(longest(&stalls), Some((86_450, 86_750, true, Some(1))));
        assert!(serde_json::to_vec(&stalls).unwrap().len() < 2000);
    }

    #[test]
    fn a_keep_alive_blip_ends_no_stall_and_one_working_gpu_allows_none() {
        let blips = [(200, [Waiting; 2]), (1, [Working, Waiting])].into_iter().cycle().take(5);
        assert_eq!(longest(&after(blips)), Some((0, 602, true, None)));
        assert_eq!(longest(&after([(600, [Waiting, Working])])), None);
        assert_eq!(after([(600, [Waiting, Unknown])]).longest("n1"), None);
    }

    #[test]
    fn short_iterations_after_a_long_wait_end_it() {
        let iterations = [(2, [Working; 2]), (3, [Waiting; 2])].into_iter().cycle().take(1000);
        let stalls = after([(200, [Waiting; 2])].into_iter().chain(iterations));
        assert_eq!(longest(&stalls), Some((0, 205, true, None)));
    }

    #[test]
    fn a_wait_between_longer_idle_times_is_a_stall_of_its_own() {
        let (work, idle) = ((10, [Working; 2]), (1000, [Nothing; 2]));
        let stalls = after([work, idle, (400, [Waiting, Nothing]), idle, work]);
        let stalls = stalls.longest("n1").unwrap().into_iter();
        let spans: Vec<_> =
            stalls.map(|stall| (stall.from_ms, stall.to_ms, stall.waiting)).collect();
        assert_eq!(
            spans,
            [
                (10_000, 1_010_000, false),
                (1_410_000, 2_410_000, false),
                (1_010_000, 1_410_000, true)
            ]
        );
    }

    #[test]
    fn only_regular_pauses_are_a_beat() {
        let beat = |work: [i64; 6]| {
            after(work.into_iter().flat_map(|secs| [(20, [Nothing; 2]), (secs, [Working; 2])]))
                .beat()
        };
        assert_eq!(
            beat([80, 82, 78, 81, 79, 80]),
            Some(Beat { paused_secs: 100, pauses: 5, every_secs: 100 })
        );
        let checkpoint = [(200, [Working; 2]), (60, [Waiting, Nothing]), (40, [Nothing; 2])];
        assert_eq!(
            after(checkpoint.into_iter().cycle().take(16)).beat(),
            Some(Beat { paused_secs: 500, pauses: 5, every_secs: 300 })
        );
        assert_eq!(beat([80, 10, 300, 40, 150, 80]), None);
    }
}
