//! How many instances of each shape were wanted at each moment, and how many are worth having.

use std::array;
use std::cmp::Reverse;
use std::collections::HashMap;

use gpuacct_record::Period;

use super::geometry::{self, Counts, MOST_ON_A_GPU, SHAPES};

pub struct Demand {
    /// For each mix of jobs that ran at once, these are the seconds for which it did.
    mixes: HashMap<Counts, u64>,
    /// `hosted[shape][n]` has the jobs' seconds that `n` instances of that shape would have taken.
    hosted: [Vec<u64>; SHAPES],
    period_secs: u64,
}

impl Demand {
    /// Each job comes with its shape. Time outside the period is left out.
    pub fn of(jobs: &[(usize, Period)], period: Period) -> Self {
        let inside = jobs.iter().filter_map(|&(shape, span)| Some((shape, span.overlap(period)?)));
        let mut changes: Vec<_> = inside
            .flat_map(|(shape, span)| [(span.start, shape, 1), (span.end, shape, -1)])
            .chain([(period.end, 0, 0)])
            .collect();
        changes.sort_unstable();
        let (mut mixes, mut mix, mut start) = (HashMap::new(), [0_usize; SHAPES], period.start);
        for (end, shape, change) in changes {
            if start < end {
                *mixes.entry(mix).or_default() += Period { start, end }.secs();
            }
            mix[shape] = mix[shape].saturating_add_signed(change);
            start = end;
        }
        let hosted = array::from_fn(|shape| hosted_by_number(&mixes, shape));
        Self { mixes, hosted, period_secs: period.secs() }
    }

    /// With these instances, every job would have found one free.
    pub fn peaks(&self) -> Counts {
        self.hosted.each_ref().map(|hosted| hosted.len() - 1)
    }

    pub fn hosted_secs(&self, instances: Counts) -> u64 {
        self.hosted.iter().zip(instances).map(|(hosted, count)| hosted[count]).sum()
    }

    /// Gives the fewest and the most jobs that these instances would have held at one moment.
    pub fn hosted_at_once(&self, instances: Counts) -> [usize; 2] {
        let hosted = |mix: &Counts| (0..SHAPES).map(|shape| mix[shape].min(instances[shape])).sum();
        let each = || self.mixes.keys().map(hosted);
        [each().min(), each().max()].map(Option::unwrap_or_default)
    }

    /// Each hosted job leaves a whole GPU free, and each split GPU is taken for the whole period.
    pub fn freed_secs(&self, instances: Counts) -> i128 {
        let taken = geometry::gpus_needed(instances) as i128 * i128::from(self.period_secs);
        i128::from(self.hosted_secs(instances)) - taken
    }

    /// Finds the instances that free the most. Each further instance of a shape hosts less than the
    /// one before, so the search can climb. A stride of one GPU's worth would miss some trades
    /// between shapes.
    pub fn best(&self) -> Counts {
        let worth = |&instances: &Counts| {
            (self.freed_secs(instances), Reverse(geometry::gpus_needed(instances)))
        };
        let (peaks, mut best) = (self.peaks(), [0_usize; SHAPES]);
        let stride = MOST_ON_A_GPU.map(|most| 2 * most);
        loop {
            let least = array::from_fn(|shape| best[shape].saturating_sub(stride[shape]));
            let most = array::from_fn(|shape| peaks[shape].min(best[shape] + stride[shape]));
            match geometry::between(least, most).max_by_key(worth) {
                Some(next) if worth(&next) > worth(&best) => best = next,
                _ => return best,
            }
        }
    }
}

/// The nth instance of a shape is in use whenever n or more such jobs run.
fn hosted_by_number(mixes: &HashMap<Counts, u64>, shape: usize) -> Vec<u64> {
    let peak = mixes.keys().map(|mix| mix[shape]).max().unwrap_or_default();
    let mut secs_with = vec![0; peak + 1];
    mixes.iter().for_each(|(mix, secs)| secs_with[mix[shape]] += secs);
    let (mut hosted, mut in_use) = (vec![0], secs_with[1..].iter().sum::<u64>());
    for (fewer, secs) in secs_with[1..].iter().enumerate() {
        hosted.push(hosted[fewer] + in_use);
        in_use -= secs;
    }
    hosted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn climbing_frees_as_much_as_trying_everything(
            jobs in prop::collection::vec((0..SHAPES, -10..20_i64, 1..25_i64), 0..90),
        ) {
            let span = |(shape, start, secs)| (shape, Period { start, end: start + secs });
            let jobs: Vec<_> = jobs.into_iter().map(span).collect();
            let demand = Demand::of(&jobs, Period { start: 0, end: 20 });
            let all = geometry::between([0; SHAPES], demand.peaks());
            let most = all.map(|instances| demand.freed_secs(instances)).max();

            // This counts what the choice frees, second by second.
            let (best, mut freed) = (demand.best(), 0);
            for second in 0..20 {
                let mut free = best;
                for (shape, span) in &jobs {
                    if (span.start..span.end).contains(&second) && free[*shape] > 0 {
                        free[*shape] -= 1;
                        freed += 1;
                    }
                }
                freed -= geometry::gpus_needed(best) as i128;
            }
            prop_assert_eq!(Some(freed), most);
        }
    }
}
