//! CPU time, main memory and out-of-memory kills, from the job's cgroup.

use gpuacct_record::{Blame, Fault, FaultKind};
use serde::{Deserialize, Serialize};

use crate::counters::Counters;
use crate::source::{Found, Moment, SampleContext, Source};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cgroup {
    seen: bool,
    told_of_step_ends: bool,
    cpu_ms: Counters,
    peak_bytes: Option<u64>,
    limit_bytes: Option<u64>,
    oom_kills: Counters,
    first_oom_kill: Option<i64>,
}

impl Source for Cgroup {
    fn sample(&mut self, context: &SampleContext) {
        let Some(reading) = &context.cgroup else { return };
        self.seen = true;
        self.told_of_step_ends |= context.moment == Moment::StepEnd;
        // A failed read must not pass for the counter's end, or the next one would count it again.
        if let Some(ms) = reading.cpu_ms {
            self.cpu_ms.update([(reading.inode, ms)]);
        }
        self.peak_bytes = self.peak_bytes.max(reading.peak_bytes.filter(|&bytes| bytes > 0));
        self.limit_bytes = self.limit_bytes.max(reading.limit_bytes);
        if !reading.oom_kills.is_empty() {
            self.first_oom_kill.get_or_insert(context.now_secs);
        }
        self.oom_kills.update(reading.oom_kills.iter().copied());
    }

    fn report(&self, found: &mut Found) {
        found.has_cgroup = self.seen;
        found.host.cpu_ms = self.cpu_ms.total();
        found.host.peak_bytes = self.peak_bytes;
        found.host.limit_bytes = self.limit_bytes;
        found.host.sampled = !self.told_of_step_ends;
        let kills = self.first_oom_kill.zip(self.oom_kills.total());
        found.faults.extend(kills.map(|(time, count)| Fault {
            count,
            ..Fault::of_node(Blame::Application, FaultKind::OomKill, time, String::new())
        }));
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_slurm::cgroup::CgroupCounters;

    use super::*;
    use crate::made_up::{Root, found_by};

    #[test]
    fn cpu_time_adds_up_over_a_cgroups_lives_and_a_failed_read_adds_nothing() {
        let (root, mut source) = (Root::new(), Cgroup::default());
        for (inode, cpu_ms) in [(1, Some(300)), (1, None), (1, Some(500)), (2, Some(40))] {
            source.sample(&root.context(Some(CgroupCounters {
                inode,
                cpu_ms,
                ..CgroupCounters::default()
            })));
        }
        assert_eq!(found_by(&source).host.cpu_ms, Some(540));
    }
}
