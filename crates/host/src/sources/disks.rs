//! Reads and writes on the node's own disks.

use std::path::Path;

use gpuacct_config::HostSettings;
use gpuacct_os::read;
use gpuacct_record::units::sum_known;
use serde::{Deserialize, Serialize};

use crate::counters::OwnOrNodes;
use crate::source::{Found, Moment, SampleContext, Source};

/// Each figure's key in a cgroup's `io.stat`, its column in a disk's `stat`, and that column's unit.
const FIGURES: [(&str, usize, u64); 4] =
    [("rbytes=", 2, 512), ("wbytes=", 6, 512), ("rios=", 0, 1), ("wios=", 4, 1)];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Disks {
    disks: [OwnOrNodes; 4],
    /// RAID, LVM and loop devices repeat the traffic of the disks under them, so only real ones count.
    disk_numbers: Vec<String>,
}

impl Source for Disks {
    fn sample(&mut self, context: &SampleContext) {
        if context.moment == Moment::Start {
            self.disk_numbers = real_disks(&context.root);
        }
        if self.disk_numbers.is_empty() {
            return;
        }
        let own = context.cgroup_folder("io").filter(|_| context.has_cgroup_v2());
        if let Some((inode, text)) =
            own.and_then(|(inode, folder)| Some((inode, read::text(&folder.join("io.stat"))?)))
        {
            let is_real = |line: &&str| {
                self.disk_numbers.iter().any(|disk| line.split(' ').next() == Some(disk))
            };
            let words: Vec<_> =
                text.lines().filter(is_real).flat_map(|line| line.split(' ')).collect();
            for (figure, (key, ..)) in self.disks.iter_mut().zip(FIGURES) {
                let counts = words.iter().map(|word| word.strip_prefix(key)?.parse().ok());
                figure.own.update([(inode, sum_known(counts).unwrap_or(0))]);
            }
        } else if self.disks[0].own.total().is_none() {
            let stat = |disk| read::text(&context.root.join(format!("sys/dev/block/{disk}/stat")));
            let Some(stats) = self.disk_numbers.iter().map(stat).collect::<Option<Vec<_>>>() else {
                return;
            };
            for (figure, (_, column, unit)) in self.disks.iter_mut().zip(FIGURES) {
                let count = |stat: &String| {
                    unit.checked_mul(stat.split_whitespace().nth(column)?.parse().ok()?)
                };
                figure.nodes.update(sum_known(stats.iter().map(count)));
            }
        }
    }

    fn report(&self, Found { host, was_alone, .. }: &mut Found) {
        [host.disk_read_bytes, host.disk_written_bytes, host.disk_reads, host.disk_writes] =
            self.disks.each_ref().map(|figure| figure.total(*was_alone));
    }

    fn survey(&self, root: &Path, _: &HostSettings) -> Option<String> {
        (!real_disks(root).is_empty()).then(|| "local disks".to_owned())
    }
}

/// Gives their device numbers, such as `8:0`. The hidden paths to an NVMe disk have none.
fn real_disks(root: &Path) -> Vec<String> {
    let disks = read::entries(&root.join("sys/block")).map(|entry| entry.path());
    let real = disks.filter(|disk| disk.join("device").exists());
    real.filter_map(|disk| Some(read::text(&disk.join("dev"))?.trim().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use gpuacct_slurm::cgroup::CgroupCounters;

    use super::*;
    use crate::made_up::{CGROUP, Root};

    #[test]
    fn the_cgroups_count_wins_and_the_nodes_stands_in_only_for_a_job_that_is_alone() {
        let (root, mut source) = (Root::new(), Disks::default());
        let figures = |source: &Disks, was_alone| {
            source.disks.each_ref().map(|figure| figure.total(was_alone))
        };
        root.write("sys/block/sda/device/model", "disk");
        root.write("sys/block/sda/dev", "8:0");
        root.write("sys/block/md0/dev", "9:0");
        for (secs, stat) in [(0, "  10 0 100 0 20 0 200 0"), (1, "  11 0 102 0 23 0 208 0")] {
            root.write("sys/dev/block/8:0/stat", stat);
            source.sample(&root.at(secs));
        }
        assert_eq!(figures(&source, true), [1024, 4096, 1, 3].map(Some));
        assert_eq!(figures(&source, false), [None; 4]);

        let counts = "rbytes=5 wbytes=6 rios=7 wios=8 dbytes=9 dios=1";
        root.write(&format!("{CGROUP}/io.stat"), format!("9:0 {counts}\n8:0 {counts}"));
        source.sample(&root.context(Some(CgroupCounters::default())));
        assert_eq!(figures(&source, false), [5, 6, 7, 8].map(Some));
    }
}
