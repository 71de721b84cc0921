//! Shares work on a stream out among a few threads, in bounded memory.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

const BATCH: usize = 128;
/// A login node's other cores are for its other users.
const MAX_WORKERS: usize = 4;

struct Batch<T> {
    items: Vec<T>,
    /// This channel hangs up when the batch before has been taken.
    turn: Receiver<()>,
    _next_turn: Sender<()>,
}

/// `produce` passes items on, and `take` gets what `map` makes of them, in the same order.
pub fn map_in_order<T: Send, U, R>(
    produce: impl FnOnce(&mut dyn FnMut(T)) -> R,
    map: impl Fn(T) -> U + Sync,
    take: impl FnMut(U) + Send,
) -> R {
    let take = Mutex::new(take);
    // Each worker takes its own results, since freeing another thread's memory is slow.
    let work = |batch: Batch<T>| {
        let results: Vec<_> = batch.items.into_iter().map(&map).collect();
        let _ = batch.turn.recv();
        results.into_iter().for_each(&mut *take.lock().expect("no worker has panicked"));
    };
    thread::scope(|scope| {
        let start = |_| {
            let (queue, batches) = mpsc::sync_channel(2);
            let worker =
                thread::Builder::new().spawn_scoped(scope, || batches.into_iter().for_each(&work));
            worker.ok().map(|_| queue)
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let queues: Vec<_> = (0..cores.min(MAX_WORKERS)).filter_map(start).collect();
        let (mut queues, mut turn) = (queues.iter().cycle(), mpsc::channel().1);
        let mut hand_over = |items| {
            let (_next_turn, next) = mpsc::channel();
            let batch = Batch { items, turn: std::mem::replace(&mut turn, next), _next_turn };
            match queues.next() {
                Some(queue) => drop(queue.send(batch)),
                // The user has reached their limit of processes.
                None => work(batch),
            }
        };
        let mut items = Vec::new();
        let outcome = produce(&mut |item| {
            items.push(item);
            if items.len() == BATCH {
                hand_over(std::mem::replace(&mut items, Vec::with_capacity(BATCH)));
            }
        });
        hand_over(items);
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
