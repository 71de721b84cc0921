//! Shares work on a stream out among a few threads, in bounded memory.

use std::sync::mpsc;
use std::thread;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

const BATCH: usize = 64;
/// A login node's other cores are for its other users.
const MAX_WORKERS: usize = 4;

/// `produce` passes items on, and `take` gets what `map` makes of them, in the same order.
pub fn map_in_order<T: Send, U: Send, R>(
    produce: impl FnOnce(&mut dyn FnMut(T)) -> R,
    map: impl Fn(T) -> U + Sync,
    mut take: impl FnMut(U) + Send,
) -> R {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let Ok(pool) = ThreadPoolBuilder::new().num_threads(cores.min(MAX_WORKERS)).build() else {
        // The user has reached their limit of processes.
        return produce(&mut |item| take(map(item)));
    };
    pool.in_place_scope(|scope| {
        let ((queue, batches), map) = (mpsc::sync_channel::<Vec<T>>(1), &map);
        scope.spawn(move |_| {
            // One batch is taken while the next is mapped.
            let mut ready = Vec::new();
            for batch in batches {
                let take_all = || ready.drain(..).for_each(&mut take);
                ready = rayon::join(take_all, || batch.into_par_iter().map(map).collect()).1;
            }
            ready.into_iter().for_each(take);
        });
        let mut items = Vec::new();
        let outcome = produce(&mut |item| {
            items.push(item);
            if items.len() == BATCH {
                let _ = queue.send(std::mem::take(&mut items));
            }
        });
        let _ = queue.send(items);
        outcome
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_item_comes_once_and_in_its_order() {
        let mut taken = Vec::new();
        super::map_in_order(
            |pass_on| (0..10_000).for_each(pass_on),
            |n: u32| n * 2,
            |n| taken.push(n),
        );
        assert!(taken.into_iter().eq((0..20_000).step_by(2)));
    }
}
