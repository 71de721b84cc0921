//! Time in which the job stalled for cores, memory or I/O, or was held back by its CPU quota.

use std::path::Path;

use gpuacct_config::HostSettings;
use gpuacct_os::read;
use serde::{Deserialize, Serialize};

use crate::counters::{Counters, OwnOrNodes};
use crate::source::{Found, Moment, SampleContext, Source};

const RESOURCES: [&str; 3] = ["cpu", "memory", "io"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pressure {
    stalled_us: [OwnOrNodes; 3],
    throttled_us: Counters,
}

impl Source for Pressure {
    fn sample(&mut self, context: &SampleContext) {
        let cgroup = context.cgroup_folder("cpu");
        for (stalled, resource) in self.stalled_us.iter_mut().zip(RESOURCES) {
            if context.moment != Moment::Start && !stalled.nodes.has_baseline() {
                continue;
            }
            let own =
                cgroup.as_ref().filter(|_| context.has_cgroup_v2()).and_then(|(inode, folder)| {
                    Some((*inode, stalled_us(&folder.join(format!("{resource}.pressure")))?))
                });
            if let Some(own) = own {
                stalled.own.update([own]);
            } else if stalled.own.total().is_none() {
                stalled
                    .nodes
                    .update(stalled_us(&context.root.join("proc/pressure").join(resource)));
            }
        }
        let Some((inode, folder)) = cgroup else { return };
        let (key, per_us) =
            if context.has_cgroup_v2() { ("throttled_usec", 1) } else { ("throttled_time", 1000) };
        if let Some(time) = read::keyed(&folder.join("cpu.stat"), key) {
            self.throttled_us.update([(inode, time / per_us)]);
        }
    }

    fn report(&self, Found { host, was_alone, .. }: &mut Found) {
        [host.cpu_stall_ms, host.memory_stall_ms, host.io_stall_ms] =
            self.stalled_us.each_ref().map(|stalled| Some(stalled.total(*was_alone)? / 1000));
        host.cpu_throttled_ms = self.throttled_us.total().map(|us| us / 1000);
    }

    fn survey(&self, root: &Path, _: &HostSettings) -> Option<String> {
        stalled_us(&root.join("proc/pressure/cpu")).map(|_| "pressure stalls".to_owned())
    }
}

/// A kernel that has the feature switched off refuses the read, which is nothing to log.
fn stalled_us(file: &Path) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find(|line| line.starts_with("some "))?.split_once("total=")?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use gpuacct_slurm::cgroup::CgroupCounters;

    use super::*;
    use crate::made_up::{CGROUP, Root, found_by};

    #[test]
    fn stalls_add_up_over_a_cgroups_lives_and_the_nodes_stand_in_for_a_missing_file() {
        let (root, mut source) = (Root::new(), Pressure::default());
        let stall = |file: &str, ms: u64| {
            root.write(
                file,
                format!("some avg10=0.00 avg60=0.00 avg300=0.00 total={ms}000\nfull total=1"),
            );
        };
        stall("proc/pressure/cpu", 900);
        stall("proc/pressure/io", 900);
        source.sample(&root.at(0));
        for (inode, ms) in [(1, 30), (1, 50), (2, 7)] {
            stall("proc/pressure/io", 1000);
            stall(&format!("{CGROUP}/cpu.pressure"), ms);
            root.write(
                &format!("{CGROUP}/cpu.stat"),
                format!("usage_usec 9\nthrottled_usec {ms}00"),
            );
            source
                .sample(&root.context(Some(CgroupCounters { inode, ..CgroupCounters::default() })));
        }
        let host = found_by(&source).host;
        assert_eq!([host.cpu_stall_ms, host.memory_stall_ms], [Some(57), None]);
        assert_eq!([host.io_stall_ms, host.cpu_throttled_ms], [Some(100), Some(5)]);
    }
}
