//! Takes the samples that may hang, so that one that does holds up no other.
//!
//! A copy of each source is sampled on a spare thread. One that isn't back soon is left behind, and
//! is not sampled again until it returns.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_os::log;

use crate::source::{Lane, Moment, SampleContext};
use crate::sources::{Kept, Sources};

const PATIENCE: Duration = Duration::from_millis(50);
/// No later sample would bring in what the last one leaves behind.
const LAST_PATIENCE: Duration = Duration::from_millis(300);

type Queue = Arc<Mutex<VecDeque<(Box<dyn Kept>, Sender<Box<dyn Kept>>)>>>;

/// The sources that are being sampled, by their places in the list.
#[derive(Default)]
pub struct Lanes(BTreeMap<usize, (Instant, Receiver<Box<dyn Kept>>)>);

impl Lanes {
    pub fn sample(&mut self, sources: &mut Sources, context: SampleContext) {
        let patience = if context.moment == Moment::End { LAST_PATIENCE } else { PATIENCE };
        self.collect(sources, &context);
        let (context, shared, mut awaited) = (Arc::new(context), Queue::default(), Vec::new());
        for (place, source) in sources.each().enumerate() {
            let is_forced = context.moment == Moment::End && source.must_end();
            let queue = match source.lane(&context) {
                _ if self.0.contains_key(&place) && !is_forced => continue,
                Lane::Main | Lane::Skip => continue,
                Lane::Apart => shared.clone(),
                Lane::Slow => Queue::default(),
            };
            let (sender, result) = mpsc::channel();
            queue.lock().expect("nothing panics under it").push_back((source.copy(), sender));
            self.0.insert(place, (Instant::now(), result));
            if Arc::ptr_eq(&queue, &shared) {
                awaited.push(place)
            } else {
                work_off(queue, &context)
            }
        }
        let mut has_worker = false;
        for place in awaited {
            if !has_worker {
                work_off(shared.clone(), &context);
            }
            has_worker = self.receive(place, sources, patience);
        }
    }

    /// Takes in what has come late. A source that has missed a tenth of the job has no figures
    /// until it returns, since those that it has would be too low.
    fn collect(&mut self, sources: &mut Sources, context: &SampleContext) {
        let too_long = Duration::from_millis((context.age_ms / 10).clamp(2000, 60_000));
        let away: Vec<_> = self.0.iter().map(|(&place, (since, _))| (place, *since)).collect();
        for (place, since) in away {
            let patience =
                if context.moment == Moment::End { LAST_PATIENCE } else { Duration::ZERO };
            let is_back = self.receive(place, sources, patience.saturating_sub(since.elapsed()));
            if !is_back && since.elapsed() > too_long {
                sources.give_up_on(place);
            }
        }
    }

    fn receive(&mut self, place: usize, sources: &mut Sources, limit: Duration) -> bool {
        let outcome = self.0[&place].1.recv_timeout(limit);
        if !matches!(outcome, Err(RecvTimeoutError::Timeout)) {
            self.0.remove(&place);
        }
        outcome.map(|source| sources.replace(place, source)).is_ok()
    }
}

fn work_off(queue: Queue, context: &Arc<SampleContext>) {
    let context = context.clone();
    let next = move || queue.lock().ok()?.pop_front();
    let work = move || {
        while let Some((mut source, result)) = next() {
            source.sample(&context);
            let _ = result.send(source);
        }
    };
    if let Err(error) = thread::Builder::new().spawn(work) {
        log::once("thread", format_args!("can't start a thread: {error}"));
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_lab::until;
    use nix::sys::stat::Mode;

    use super::*;
    use crate::made_up::Root;

    #[test]
    fn a_source_that_hangs_is_unknown_until_it_returns_and_the_others_go_on() {
        let (root, mut lanes, mut sources) = (Root::new(), Lanes::default(), Sources::default());
        let stats = "sys/kernel/debug/lustre/llite/scratch-ffff/stats";
        let set = |count: u64| {
            root.write("sys/class/net/eth0/type", 1);
            root.write("sys/class/net/eth0/statistics/rx_bytes", count);
        };
        let mut sample = |secs| {
            lanes.sample(&mut sources, root.at(secs));
            (lanes.0.len(), sources.host(None))
        };
        set(0);
        root.write(stats, "open 0 samples [regs]");
        sample(0);
        until("both to be read", || sample(1).1.fs_metadata_ops.is_some() && sample(1).0 == 0);

        let pipe = root.path().join(stats);
        std::fs::remove_file(&pipe).unwrap();
        nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
        set(500);
        until("the network alone to be known", || {
            let host = sample(2).1;
            (host.ethernet_rx_bytes, host.fs_metadata_ops) == (Some(500), None)
        });

        root.write(stats, "open 9 samples [regs]");
        until("the late figure", || sample(3).1.fs_metadata_ops == Some(9));
    }
}
