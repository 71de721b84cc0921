//! How many of the job's threads run, or wait for a core.

use gpuacct_os::read;
use procfs::process::Stat;
use serde::{Deserialize, Serialize};

use crate::source::{Found, Lane, Moment, SampleContext, Source};

/// Of more threads than this, an even selection is read.
const MOST_READ: u64 = 128;
/// A mean of fewer samples says little.
const FEWEST_SAMPLES: u64 = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Threads {
    running_thread_ms: u64,
    threads_watched_ms: u64,
    threads_sampled_at_ms: u64,
    thread_samples: u64,
}

impl Source for Threads {
    fn sample(&mut self, context: &SampleContext) {
        let all: u64 = context.users_processes().map(|stat| stat.num_threads.unsigned_abs()).sum();
        let stride = all.div_ceil(MOST_READ).max(1);
        // Each sample starts at another thread, so that none is always left out.
        let mut is_picked = (self.thread_samples..).map(|nth| nth % stride == 0);
        let mut running = 0;
        for process in context.users_processes() {
            if process.num_threads == 1 {
                running += u64::from(process.state == 'R');
                continue;
            }
            let threads = read::entries(&context.file_of(process, "task"));
            let picked = threads.filter(|_| is_picked.next() == Some(true));
            let stats =
                picked.filter_map(|thread| read::parsed::<Stat>(&thread.path().join("stat")));
            running += stride * stats.filter(|stat| stat.state == 'R').count() as u64;
        }
        let ms = context.age_ms.saturating_sub(self.threads_sampled_at_ms);
        self.running_thread_ms = self.running_thread_ms.saturating_add(running * ms);
        (self.threads_watched_ms, self.threads_sampled_at_ms) =
            (self.threads_watched_ms + ms, context.age_ms);
        self.thread_samples += 1;
    }

    fn report(&self, found: &mut Found) {
        let rounded = self.running_thread_ms.saturating_add(self.threads_watched_ms / 2);
        found.host.running_threads = rounded
            .checked_div(self.threads_watched_ms)
            .filter(|_| self.thread_samples >= FEWEST_SAMPLES);
    }

    /// At a step's end its threads are gone, which says nothing of the time before.
    fn lane(&self, context: &SampleContext) -> Lane {
        let is_due = context.moment == Moment::Running && context.cgroup.is_some();
        if is_due { Lane::Apart } else { Lane::Skip }
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_slurm::cgroup::CgroupCounters;

    use super::*;
    use crate::made_up::{Root, found_by};

    #[test]
    fn the_mean_is_right_even_where_only_some_threads_are_read() {
        let (root, mut source) = (Root::new(), Threads::default());
        root.stat("5", "5 (slurmstepd) R", 1, 0, 1);
        root.stat("6", "6 (gzip) R", 1, 0, 1);
        root.stat("7", "7 (python) S", 1, 0, 400);
        for thread in 0..400 {
            let state = if thread < 40 { 'R' } else { 'S' };
            root.stat(
                &format!("7/task/{thread}"),
                &format!("{thread} (python) {state}"),
                1,
                0,
                400,
            );
        }
        for secs in 1..=4 {
            assert_eq!(found_by(&source).host.running_threads, None);
            let cgroup = CgroupCounters { pids: [5, 6, 7].into(), ..CgroupCounters::default() };
            source.sample(&SampleContext { age_ms: secs * 1000, ..root.context(Some(cgroup)) });
        }
        assert_eq!(found_by(&source).host.running_threads, Some(41));
    }
}
