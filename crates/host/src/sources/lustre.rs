//! The node's use of Lustre, from its client's counters.

use std::path::{Path, PathBuf};

use gpuacct_config::{HostSettings, HostSource};
use gpuacct_os::read;
use gpuacct_record::FileSystem;
use gpuacct_record::units::{add_known, sum_known};
use serde::{Deserialize, Serialize};

use crate::mounts::{self, MountCounters, Rises};
use crate::source::{Found, Lane, Moment, SampleContext, Source};

/// Older clients have the second.
const CLIENTS: [&str; 2] = ["sys/kernel/debug/lustre/llite", "proc/fs/lustre/llite"];
const METADATA: [&str; 20] = [
    "open",
    "close",
    "getattr",
    "setattr",
    "truncate",
    "create",
    "mknod",
    "mkdir",
    "rmdir",
    "link",
    "unlink",
    "symlink",
    "rename",
    "readdir",
    "statfs",
    "flock",
    "getxattr",
    "setxattr",
    "listxattr",
    "removexattr",
];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lustre {
    lustre: Rises,
    /// The use of mapped files. Another version's checkpoint may have no baseline for it.
    lustre_mapped: Rises,
}

impl Source for Lustre {
    fn sample(&mut self, context: &SampleContext) {
        if context.moment != Moment::Start
            || CLIENTS.iter().any(|top| context.root.join(top).exists())
        {
            let readings = read_all(&context.root);
            self.lustre.update(readings.iter().map(|reading| reading.set(0)));
            self.lustre_mapped.update(readings.iter().map(|reading| reading.set(1)));
        }
    }

    fn report(&self, found: &mut Found) {
        self.lustre.report_with(found, &self.lustre_mapped, FileSystem::add);
    }

    fn give_up(&mut self) {
        self.lustre.is_behind = true;
    }

    fn lane(&self, context: &SampleContext) -> Lane {
        let is_allowed = context.settings.allows(HostSource::Lustre);
        if is_allowed { context.apart_if(self.lustre.has_baseline()) } else { Lane::Skip }
    }

    fn survey(&self, root: &Path, settings: &HostSettings) -> Option<String> {
        settings.allows(HostSource::Lustre).then(|| mounts::in_words("Lustre", read_all(root)))?
    }
}

/// Each mount has a folder such as `scratch-ffff9a3e`, and a source such as `10.0.0.1@o2ib:/scratch`.
fn read_all(root: &Path) -> Vec<MountCounters<[FileSystem; 2]>> {
    let mounted = mounts::of_kind(root, "lustre ");
    let reading = |file: PathBuf| {
        let key = file.parent()?.file_name()?.to_str()?.to_owned();
        let (lustres_name, _) = key.rsplit_once('-')?;
        let own = mounted.iter().filter(|mount| {
            let path = mount.mount_source.as_ref().and_then(|source| source.rsplit_once(":/"));
            path.is_some_and(|(_, path)| path.split('/').next() == Some(lustres_name))
        });
        let name = mounts::name_of(own).unwrap_or(lustres_name.to_owned());
        let text = read::text(&file).filter(|text| has_known_form(text));
        Some(MountCounters {
            name,
            counts: text.map(|text| [parse(&text), parse_mapped(&text)]),
            key,
        })
    };
    let folders = CLIENTS.iter().flat_map(|top| read::entries(&root.join(top)));
    let files = folders.map(|folder| folder.path().join("stats"));
    files.filter(|file| file.exists()).filter_map(reading).collect()
}

/// An absent line counts as 0, so a file in another form would pass for an idle client.
/// An idle client's file has only lines such as `snapshot_time`.
fn has_known_form(text: &str) -> bool {
    let word = |line, nth| str::split_whitespace(line).nth(nth);
    text.lines().any(|line| word(line, 2) == Some("samples"))
        || text.lines().filter_map(|line| word(line, 0)).all(|name| name.ends_with("_time"))
}

/// A line is `NAME COUNT samples [UNIT] LEAST MOST SUM`. It is absent until its first event.
/// This gives each line's name, count and sum, and whether that sum is a time.
fn counters(text: &str) -> impl Iterator<Item = (&str, Option<u64>, Option<u64>, bool)> {
    text.lines().filter_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [name, samples, "samples", unit, ..] = words[..] else { return None };
        let sum = words.get(6).and_then(|sum| sum.parse().ok());
        Some((name, samples.parse().ok(), sum, unit.starts_with("[usec")))
    })
}

pub(super) fn parse(text: &str) -> FileSystem {
    let (mut counts, mut wait_us) = (FileSystem::default(), None);
    counts.counters().into_iter().for_each(|counter| *counter = Some(0));
    for (name, samples, sum, is_time) in counters(text) {
        match name {
            "read_bytes" => (counts.reads, counts.read_bytes) = (samples, sum),
            "write_bytes" => (counts.writes, counts.written_bytes) = (samples, sum),
            "open" => counts.opens = samples,
            _ => {}
        }
        let is_metadata = METADATA.contains(&name);
        if is_metadata {
            counts.metadata_ops = sum_known([counts.metadata_ops, samples]);
        }
        if is_time && (is_metadata || matches!(name, "read" | "write" | "fsync")) {
            wait_us = add_known(wait_us, sum);
        }
    }
    FileSystem { kind: "lustre".to_owned(), wait_ms: wait_us.map(|us| us / 1000), ..counts }
}

/// A mapped file's use is in no count of bytes. Lustre maps one page for each fault.
pub(super) fn parse_mapped(text: &str) -> FileSystem {
    let (mut reads, mut writes, mut wait_us) = (Some(0), Some(0), None);
    for (name, samples, sum, is_time) in counters(text) {
        match name {
            "page_fault" => reads = samples,
            "page_mkwrite" => writes = samples,
            _ => continue,
        }
        wait_us = add_known(wait_us, sum.filter(|_| is_time));
    }
    let bytes = |pages: Option<u64>| pages?.checked_mul(procfs::page_size());
    FileSystem {
        read_bytes: bytes(reads),
        written_bytes: bytes(writes),
        reads,
        writes,
        wait_ms: wait_us.map(|us| us / 1000),
        ..FileSystem::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::made_up::{Root, found_by};

    #[test]
    fn counts_survive_absent_lines_a_clearing_and_a_late_mount() {
        let (root, mut source) = (Root::new(), Lustre::default());
        root.write(
            "proc/self/mountinfo",
            "40 1 9:1 / /lustre/big-1 rw - lustre 10.0.0.1@o2ib:10.0.0.2@o2ib:/big-1 rw\n\
             41 1 9:1 /tmp /scratch rw shared:2 - lustre 10.0.0.1@o2ib:/big-1/tmp rw",
        );
        let mut sample = |secs, client: &str, stats: &str| {
            let stats = format!("snapshot_time   1710000000.5 secs.nsecs\n{stats}");
            root.write(&format!("{}/{client}/stats", CLIENTS[0]), stats);
            source.sample(&root.at(secs));
            found_by(&source)
        };
        let baseline = sample(0, "big-1-ffff01", "open 100 samples [usecs] 1 9 7000 1");
        assert_eq!(baseline.host.fs_read_bytes, None);
        let read = "read_bytes 4 samples [bytes] 1 9 4096 1\nread 4 samples [usecs] 1 9 5000 1\n\
                    open 110 samples [usecs] 1 9 9000 1\nopenclosetime 3 samples [usecs] 1 9 888888 1";
        sample(1, "big-1-ffff01", read);
        sample(2, "big-1-ffff01", "open 2 samples [usecs] 1 9 1000 1");
        let found =
            sample(3, "old-ffff02", "write_bytes 2 samples [bytes] 1 9 50\nmkdir 1 samples [regs]");

        let [big, old] = ["/scratch", "old"].map(|name| found.detail.file_systems[name].clone());
        assert_eq!((big.read_bytes, big.reads, big.opens), (Some(4096), Some(4), Some(12)));
        assert_eq!((big.wait_ms, old.wait_ms, old.written_bytes), (Some(8), None, Some(50)));
        assert_eq!(found.host.fs_metadata_ops, Some(13));
    }

    #[test]
    fn an_idle_client_counts_as_0_and_a_file_in_another_form_as_unknown() {
        for (stats, bytes) in [("", Some(0)), ("read_bytes: { samples: 4, sum: 4096 }", None)] {
            let (root, mut source) = (Root::new(), Lustre::default());
            let stats = format!("snapshot_time   1710000000.5 secs.nsecs\n{stats}");
            root.write(&format!("{}/big-ffff01/stats", CLIENTS[0]), stats);
            (0..2).for_each(|secs| source.sample(&root.at(secs)));
            assert_eq!(found_by(&source).host.fs_read_bytes, bytes);
        }
    }

    fn sample_faults(
        root: &Root,
        source: &mut Lustre,
        secs: u64,
        faults: u64,
    ) -> Option<FileSystem> {
        let stats = format!(
            "read_bytes {secs} samples [bytes] 1 9 {secs} 1\n\
             page_fault {faults} samples [usecs] 1 9 {faults}000 1\n\
             page_mkwrite {secs} samples [usecs] 1 9 {secs}000 1"
        );
        root.write(&format!("{}/big-ffff01/stats", CLIENTS[0]), stats);
        source.sample(&root.at(secs));
        found_by(source).detail.file_systems.remove("big")
    }

    #[test]
    fn each_fault_in_a_mapped_file_counts_as_a_page_with_its_time() {
        let (root, mut source, page) = (Root::new(), Lustre::default(), procfs::page_size());
        sample_faults(&root, &mut source, 0, 1000);
        let mut used = sample_faults(&root, &mut source, 2, 1050).unwrap();
        let counts = used.counters().map(|count| *count);
        assert_eq!(counts, [50 * page + 2, 2 * page, 52, 2, 0, 0, 52].map(Some));
        assert_eq!(used.kind, "lustre");

        let old = parse_mapped("page_fault 7 samples [regs]");
        assert_eq!((old.read_bytes, old.wait_ms), (Some(7 * page), None));
    }

    #[test]
    fn a_checkpoint_without_mapped_files_does_not_bill_the_job_for_earlier_faults() {
        let (root, mut source) = (Root::new(), Lustre::default());
        sample_faults(&root, &mut source, 0, 1000);
        source.lustre_mapped = Rises::default();
        assert_eq!(sample_faults(&root, &mut source, 2, 1050).unwrap().read_bytes, Some(2));
    }
}
