//! The times in which GPUs were held, waited for or out of service.
//!
//! A month can have millions. So each is small, and they are kept in sorted blocks, which are never
//! copied and need no further memory to be replayed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::pool::Load;

const IN_A_BLOCK: usize = 1 << 15;
const WHOLE_SHARE: f64 = 60_000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Hold,
    /// The job would have fitted a MIG instance.
    SmallHold,
    /// It ended with the job's start.
    WaitToStart,
    OtherWait,
    Outage,
}

#[derive(Clone, Copy)]
pub struct Stretch {
    pub kind: Kind,
    /// The number of a job's place, or for an outage that of a slot.
    pub place: u32,
    /// These are epoch seconds.
    pub start: u32,
    pub end: u32,
    gpus: f32,
    /// The shares that were idle and unmeasured.
    shares: [u16; 2],
}

pub fn small(secs: i64) -> u32 {
    secs.clamp(0, u32::MAX.into()) as u32
}

impl Stretch {
    pub fn new(
        kind: Kind,
        place: u32,
        span: gpuacct_record::Period,
        gpus: f64,
        shares: [f64; 2],
    ) -> Self {
        let shares = shares.map(|share| (share * WHOLE_SHARE).round() as u16);
        Self {
            kind,
            place,
            start: small(span.start),
            end: small(span.end),
            gpus: gpus as f32,
            shares,
        }
    }

    pub fn load(&self) -> Load {
        let held = f64::from(self.gpus);
        let [idle, unmeasured] = self.shares.map(|share| held * f64::from(share) / WHOLE_SHARE);
        Load {
            held,
            idle,
            unmeasured,
            small: if self.kind == Kind::SmallHold { held } else { 0.0 },
        }
    }
}

#[derive(Default)]
pub struct Stretches {
    sorted: Vec<Vec<Stretch>>,
    latest: Vec<Stretch>,
}

impl Stretches {
    pub fn push(&mut self, stretch: Stretch) {
        self.latest.push(stretch);
        if self.latest.len() == IN_A_BLOCK {
            self.latest.sort_unstable_by_key(|stretch| stretch.start);
            self.sorted.push(std::mem::replace(&mut self.latest, Vec::with_capacity(IN_A_BLOCK)));
        }
    }

    pub fn count(&self) -> usize {
        self.sorted.len() * IN_A_BLOCK + self.latest.len()
    }

    /// Passes on the start and the end of each, and of `more`, in the order of time. The flag is set
    /// for a start.
    pub fn replay(&self, mut more: Vec<Stretch>, mut take: impl FnMut(u32, bool, &Stretch)) {
        more.extend(&self.latest);
        more.sort_unstable_by_key(|stretch| stretch.start);
        let blocks: Vec<_> = self.sorted.iter().chain([&more]).collect();
        let start_of = |block: usize, nth: usize| {
            Some(Reverse((blocks[block].get(nth)?.start, true, block, nth)))
        };
        let mut next: BinaryHeap<_> =
            (0..blocks.len()).filter_map(|block| start_of(block, 0)).collect();
        while let Some(Reverse((time, is_start, block, nth))) = next.pop() {
            let stretch = &blocks[block][nth];
            take(time, is_start, stretch);
            if is_start {
                next.push(Reverse((stretch.end.max(time), false, block, nth)));
                next.extend(start_of(block, nth + 1));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_blocks_are_replayed_in_the_order_of_time() {
        let mut stretches = Stretches::default();
        for nth in 0..3 * IN_A_BLOCK as i64 - 5 {
            let start = nth * 7919 % 100_003;
            stretches.push(Stretch::new(
                Kind::Hold,
                0,
                gpuacct_record::Period { start, end: start + nth % 50 },
                1.0,
                [0.0; 2],
            ));
        }
        let (mut last, mut open, mut changes) = (0, 0_i64, 0);
        stretches.replay(Vec::new(), |time, is_start, _| {
            open += if is_start { 1 } else { -1 };
            assert!(time >= last && open >= 0);
            (last, changes) = (time, changes + 1);
        });
        assert_eq!((open, changes), (0, 2 * stretches.count()));
    }
}
