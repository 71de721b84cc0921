//! Finds the times in which none of a node's GPUs worked.
//!
//! The stall that is going on feeds `now` and the policy for idle jobs. The same stall, once it is
//! over, goes into the record.

mod pauses;
#[cfg(test)]
mod tests;
mod timer;

use gpuacct_record::{Beat, OpenStall, SHORTEST_STALL_MS, Stopped, Stretch};
use serde::{Deserialize, Serialize};

use self::pauses::Pauses;
use self::timer::Timer;
use crate::load::Load;

const STALLS_KEPT: usize = 16;
const USUAL_BLIP_PCT: u64 = 5;

/// This is part of the checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stalls {
    /// The share of the time that blips may take, if the site has set one.
    pub blip_pct: Option<u64>,
    all: Timer,
    each: Vec<OneGpu>,
    open: Option<Stretch>,
    longest: Vec<Stretch>,
    /// The open stall began where another ended.
    is_later_part: bool,
    judged_any: bool,
    pauses: Pauses,
    /// The longest time for which any one GPU was idle.
    idlest_gpu: Option<Stretch>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct OneGpu {
    timer: Timer,
    worked_ms: Option<i64>,
}

impl Stalls {
    /// `gpus` has each GPU's index, and what it did in that span of microseconds. Spans follow on each other.
    pub fn add(&mut self, span: (i64, i64), gpus: &[(u32, Load)]) {
        let (us, to_ms) = ((span.1 - span.0).max(0) as u64, span.1 / 1000);
        let blip_pct = self.blip_pct.unwrap_or(USUAL_BLIP_PCT);
        let loads: Vec<_> = gpus.iter().map(|&(_, load)| load).collect();
        self.all.add(us, &loads, blip_pct);
        self.judged_any |= self.all.stall().is_some();
        let stall = self.all.stall().filter(|_| self.all.stalled_us() > 0);
        self.each.resize_with(gpus.len(), OneGpu::default);
        for (gpu, load) in self.each.iter_mut().zip(loads) {
            gpu.timer.add(us, &[load], blip_pct);
            if stall.is_none() && matches!(load, Load::Working(_)) {
                gpu.worked_ms = Some(to_ms);
            }
            let idle_ms =
                gpu.timer.stall().filter(|_| load != Load::Lost).map_or(0, |own| own.idle_ms);
            if idle_ms > self.idlest_gpu.as_ref().map_or(0, Stretch::length_ms) {
                self.idlest_gpu =
                    Some(Stretch { from_ms: to_ms - idle_ms as i64, to_ms, ..Stretch::default() });
            }
        }

        let from_ms = span.1.saturating_sub_unsigned(self.all.stalled_us()) / 1000;
        if let Some(earlier) = self.open.take_if(|open| stall.is_none() || open.from_ms != from_ms)
        {
            let to_ms = earlier.to_ms.min(from_ms);
            let overhang_ms = Some(earlier.seen_until_ms().abs_diff(to_ms)).filter(|&ms| ms > 0);
            self.close(Stretch { to_ms, overhang_ms, ..earlier });
            self.is_later_part = stall.is_some();
        }
        let Some(stall) = stall.filter(|_| !self.all.may_be_working()) else {
            self.open
                .iter_mut()
                .for_each(|open| open.overhang_ms = Some(to_ms.abs_diff(open.to_ms)));
            return;
        };
        let so_far = self.open.take().unwrap_or_default();
        let stopped = |(own, &(gpu, _)): (&OneGpu, &(u32, Load))| {
            let went_on_to_wait = own.timer.stall()?.is_waiting();
            Some(Stopped {
                went_on_to_wait,
                at_ms: own.worked_ms?,
                node: String::new(),
                gpu,
                tied: false,
            })
        };
        self.open = Some(Stretch {
            from_ms,
            to_ms,
            waiting: stall.is_waiting(),
            some_waiting: so_far.some_waiting || stall.waiting_pct > 0,
            blips: stall.blip_permille > 0,
            overhang_ms: None,
            no_kernel_ms: so_far.no_kernel_ms.max(Some(stall.surely_idle_ms().min(stall.idle_ms))),
            first: self.each.iter().zip(gpus).filter_map(stopped).reduce(Stopped::first_of),
            ..so_far
        });
    }

    fn close(&mut self, stall: Stretch) {
        if stall.length_ms() >= SHORTEST_STALL_MS {
            if stall.first.is_some() {
                self.pauses.add(&stall, self.is_later_part);
            }
            self.longest.push(stall);
            Stretch::keep_longest(&mut self.longest, STALLS_KEPT);
        }
    }

    pub fn forget(&mut self) {
        *self = Self { blip_pct: self.blip_pct, ..Self::default() };
    }

    pub fn of_all(&self) -> Option<OpenStall> {
        self.all.stall()
    }

    pub fn of_gpu(&self, nth: usize) -> Option<OpenStall> {
        self.each.get(nth)?.timer.stall()
    }

    pub fn longest(&self, node: &str) -> Option<Vec<Stretch>> {
        let open = self.open.iter().filter(|stall| stall.length_ms() >= SHORTEST_STALL_MS);
        let mut stalls: Vec<_> = self.longest.iter().chain(open).cloned().collect();
        Stretch::keep_longest(&mut stalls, STALLS_KEPT);
        for first in stalls.iter_mut().flat_map(|stall| &mut stall.first) {
            first.node = node.to_owned();
        }
        self.judged_any.then_some(stalls)
    }

    pub fn idlest_gpu(&self) -> Option<Stretch> {
        self.idlest_gpu.clone()
    }

    pub fn last_work_ms(&self) -> Option<i64> {
        self.each.iter().filter_map(|gpu| gpu.worked_ms).max()
    }

    pub fn beat(&self) -> Option<Beat> {
        self.pauses.beat()
    }
}
