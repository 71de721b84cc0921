//! Which MIG instances fit on a GPU together.
//!
//! The driver places each profile only at certain slices of the GPU. Some placement exists whenever
//! the instances keep within three limits.

use std::cmp::Reverse;

use gpuacct_config::MigProfile;

/// These are the profiles 1g, 1g with twice the memory, 2g and 3g.
pub const SHAPES: usize = 4;
const COMPUTE: Counts = [1, 1, 2, 3];
const MEMORY: Counts = [1, 2, 2, 4];
const MEMORY_OF_A_GPU: usize = 8;
/// A GPU has seven slices of compute, eight of memory, and three places for a 2g or a 3g. Each limit
/// comes with what each shape takes of it.
const LIMITS: [(usize, Counts); 3] = [(7, COMPUTE), (MEMORY_OF_A_GPU, MEMORY), (3, [0, 0, 1, 1])];
/// One GPU holds at most this many instances of each shape.
pub const MOST_ON_A_GPU: Counts = [7, 4, 3, 2];

/// A number for each shape.
pub type Counts = [usize; SHAPES];

pub fn shape_of(profile: MigProfile, gpu_bytes: u64) -> Option<usize> {
    // A profile's name rounds its memory, so the nearest number of slices is meant.
    let slice_gigabytes = gpu_bytes as f64 / 1e9 / MEMORY_OF_A_GPU as f64;
    let memory = (profile.gigabytes as f64 / slice_gigabytes).round() as usize;
    (0..SHAPES).find(|&shape| (COMPUTE[shape] as u64, MEMORY[shape]) == (profile.slices, memory))
}

fn slices(instances: Counts, of_each: Counts) -> usize {
    instances.iter().zip(of_each).map(|(count, slices)| count * slices).sum()
}

pub fn gpus_needed(instances: Counts) -> usize {
    let needed = |&(limit, of_each): &(usize, Counts)| slices(instances, of_each).div_ceil(limit);
    LIMITS.iter().map(needed).fold(0, usize::max)
}

/// Lists all counts from `least` to `most`.
pub fn between(least: Counts, most: Counts) -> impl Iterator<Item = Counts> {
    std::iter::successors(Some(least), move |counts| {
        let shape = (0..SHAPES).find(|&shape| counts[shape] < most[shape])?;
        let mut next = *counts;
        next[..shape].copy_from_slice(&least[..shape]);
        next[shape] += 1;
        Some(next)
    })
}

/// Puts the instances on as few GPUs as hold them. It gives each layout with its number of GPUs.
pub fn lay_out(mut instances: Counts) -> Vec<(usize, Counts)> {
    let mut layouts: Vec<_> =
        between([0; SHAPES], MOST_ON_A_GPU).filter(|&layout| gpus_needed(layout) == 1).collect();
    // Full GPUs with few kinds of instance are the easiest to set up.
    layouts.sort_by_key(|&layout| {
        let kinds = layout.iter().filter(|&&count| count > 0).count();
        (kinds, Reverse(slices(layout, MEMORY)), Reverse(slices(layout, COMPUTE)))
    });
    let mut gpus = vec![0; layouts.len()];
    for gpus_left in (0..gpus_needed(instances)).rev() {
        let rest_after = |(nth, layout): (usize, &Counts)| {
            let mut rest = instances;
            for (count, taken) in rest.iter_mut().zip(layout) {
                *count = count.checked_sub(*taken)?;
            }
            (gpus_needed(rest) <= gpus_left).then_some((nth, rest))
        };
        let found = layouts.iter().enumerate().find_map(rest_after);
        let (nth, rest) = found.expect("instances that keep within the limits can be placed");
        gpus[nth] += 1;
        instances = rest;
    }
    let mut used: Vec<_> = gpus.into_iter().zip(layouts).filter(|&(gpus, _)| gpus > 0).collect();
    used.sort_by_key(|&(gpus, _)| Reverse(gpus));
    used
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `nvidia-smi mig -lgipp` lists these first memory slices for each shape.
    const PLACEMENTS: [&[usize]; SHAPES] =
        [&[0, 1, 2, 3, 4, 5, 6], &[0, 2, 4, 6], &[0, 2, 4], &[0, 4]];

    fn driver_places(mut instances: Counts, taken: u8) -> bool {
        let Some(shape) = instances.iter().rposition(|&count| count > 0) else { return true };
        instances[shape] -= 1;
        let masks = PLACEMENTS[shape].iter().map(|first| ((1_u8 << MEMORY[shape]) - 1) << first);
        masks.filter(|mask| mask & taken == 0).any(|mask| driver_places(instances, taken | mask))
    }

    #[test]
    fn one_gpu_holds_just_what_the_driver_can_place() {
        for instances in between([0; SHAPES], [8, 5, 4, 3]) {
            assert_eq!(gpus_needed(instances) <= 1, driver_places(instances, 0), "{instances:?}");
        }
    }

    #[test]
    fn every_instance_gets_a_place_on_no_more_gpus_than_are_needed() {
        let all = between([0; SHAPES], MOST_ON_A_GPU.map(|most| 4 * most));
        for instances in all.filter(|&instances| gpus_needed(instances) <= 4) {
            let (mut gpus, mut placed) = (0, [0; SHAPES]);
            for (count, layout) in lay_out(instances) {
                assert!(driver_places(layout, 0), "{layout:?}");
                gpus += count;
                (0..SHAPES).for_each(|shape| placed[shape] += count * layout[shape]);
            }
            assert_eq!((gpus, placed), (gpus_needed(instances), instances));
        }
    }
}
