//! Reads and writes on the node's own disks.

use std::path::Path;

use gpuacct_config::HostSettings;
use gpuacct_os::read;
use gpuacct_record::units::sum_known;
use serde::{Deserialize, Serialize};

use crate::block_devices;
use crate::counters::OwnOrNodes;
use crate::source::{Found, Moment, SampleContext, Source};

/// Each figure's key in a cgroup's `io.stat`, its column in a disk's `stat`, and that column's unit.
const FIGURES: [(&str, usize, u64); 4] =
    [("rbytes=", 2, 512), ("wbytes=", 6, 512), ("rios=", 0, 1), ("wios=", 4, 1)];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Disks {
    disks: [OwnOrNodes; 4],
    /// The disks as the cgroup's `io.stat` names them.
    disk_numbers: Vec<String>,
    /// Where the node's own counters are.
    disk_folders: Vec<String>,
    /// One of those went away or counts nothing, so their sum is too low.
    disks_have_gap: bool,
}

impl Source for Disks {
    fn sample(&mut self, context: &SampleContext) {
        if context.moment == Moment::Start {
            self.disk_numbers = block_devices::numbers(&context.root);
            self.disk_folders = block_devices::counting_folders(&context.root);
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
            self.sample_node(&context.root);
        }
    }

    fn report(&self, Found { host, was_alone, .. }: &mut Found) {
        [host.disk_read_bytes, host.disk_written_bytes, host.disk_reads, host.disk_writes] =
            self.disks.each_ref().map(|figure| figure.total(*was_alone && !self.disks_have_gap));
    }

    fn survey(&self, root: &Path, _: &HostSettings) -> Option<String> {
        (!block_devices::numbers(root).is_empty()).then(|| "local disks".to_owned())
    }
}

impl Disks {
    fn sample_node(&mut self, root: &Path) {
        // A checkpoint of an earlier version has only the numbers.
        if self.disk_folders.is_empty() {
            let folder = |number| format!("sys/dev/block/{number}");
            self.disk_folders = self.disk_numbers.iter().map(folder).collect();
        }
        let stats = self.disk_folders.iter().map(|folder| block_devices::stat(&root.join(folder)));
        let stats: Vec<_> = stats.collect();
        for (figure, (_, column, unit)) in self.disks.iter_mut().zip(FIGURES) {
            let count = |stat: &Option<String>| {
                unit.checked_mul(stat.as_ref()?.split_whitespace().nth(column)?.parse().ok()?)
            };
            let sum = stats.iter().try_fold(0, |sum: u64, stat| sum.checked_add(count(stat)?));
            // Nothing clears these counters, so a sum that falls has lost a disk.
            self.disks_have_gap |= sum.is_none_or(|sum| figure.nodes.would_fall(sum));
            figure.nodes.update(sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_slurm::cgroup::CgroupCounters;

    use super::*;
    use crate::made_up::{CGROUP, Root, found_by};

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

    /// A hidden path has no number.
    fn disk(root: &Root, name: &str, number: Option<&str>, reads: u64) {
        let stat = format!("{reads} 0 0 0 0 0 0 0");
        root.write(&format!("sys/block/{name}/device/model"), "disk");
        root.write(&format!("sys/block/{name}/stat"), &stat);
        if let Some(number) = number {
            root.write(&format!("sys/block/{name}/dev"), number);
            root.write(&format!("sys/dev/block/{number}/stat"), &stat);
        }
    }

    #[test]
    fn a_multipath_nvme_disk_counts_once_whether_or_not_the_kernel_adds_up_its_paths() {
        for adds_up in [0, 1] {
            let (root, mut source) = (Root::new(), Disks::default());
            for (secs, times) in [(0, 1), (1, 2)] {
                disk(&root, "nvme0n1", Some("259:1"), adds_up * 30 * times);
                disk(&root, "nvme0c0n1", None, 10 * times);
                disk(&root, "nvme0c1n1", None, 20 * times);
                disk(&root, "nvme1n1", Some("259:2"), 400 * times);
                source.sample(&root.at(secs));
            }
            assert_eq!(found_by(&source).host.disk_reads, Some(430));
        }
    }

    #[test]
    fn a_cgroups_traffic_is_found_on_the_multipath_device_and_not_on_its_paths() {
        let (root, mut source) = (Root::new(), Disks::default());
        disk(&root, "sda", Some("8:0"), 1);
        for (name, number, id) in [("dm-0", "253:0", "mpath-36001"), ("dm-1", "253:1", "LVM-a")] {
            root.write(&format!("sys/block/{name}/dev"), number);
            root.write(&format!("sys/block/{name}/dm/uuid"), id);
        }
        root.write("sys/block/dm-0/slaves/sda", "");
        source.sample(&root.at(0));
        assert_eq!(source.disk_numbers, ["253:0"]);
        root.write(&format!("{CGROUP}/io.stat"), "253:1 rios=7\n253:0 rios=7");
        source.sample(&root.context(Some(CgroupCounters::default())));
        assert_eq!(found_by(&source).host.disk_reads, Some(7));
    }

    #[test]
    fn a_disk_that_counts_nothing_goes_away_or_is_replaced_leaves_the_sum_unknown() {
        let reads_after = |change: fn(&Root)| {
            let (root, mut source) = (Root::new(), Disks::default());
            disk(&root, "sda", Some("8:0"), 100);
            disk(&root, "sdb", Some("8:16"), 900);
            (0..2).for_each(|secs| source.sample(&root.at(secs)));
            change(&root);
            source.sample(&root.at(2));
            found_by(&source).host.disk_reads
        };
        assert_eq!(reads_after(|root| disk(root, "sda", Some("8:0"), 105)), Some(5));
        assert_eq!(reads_after(|root| disk(root, "sda", Some("8:0"), 5)), None);
        assert_eq!(reads_after(|root| root.write("sys/dev/block/8:0/stat", "")), None);
        assert_eq!(reads_after(|root| root.write("sys/dev/block/8:0/queue/iostats", 0)), None);
    }
}
