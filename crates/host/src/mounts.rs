//! The node's network file systems: where they are mounted, and how their counters have risen.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpuacct_os::{log, read};
use gpuacct_record::units::add_known;
use gpuacct_record::{FileSystem, Host};
use procfs::process::MountInfo;
use serde::{Deserialize, Serialize};

use crate::counters::rise;
use crate::source::Found;

const MAX_MOUNTS: usize = 128;
const MAX_NAME_CHARS: usize = 64;

/// Lists the mounts whose type starts with `kind`. The table is read, and no mount is touched.
pub fn of_kind(root: &Path, kind: &str) -> Vec<MountInfo> {
    let (lines, mark) = (read::lines(&root.join("proc/self/mountinfo")), format!(" - {kind}"));
    let lines = lines.into_iter().flatten().filter(|line| line.contains(&mark));
    lines.filter_map(|line| MountInfo::from_line(&line).ok()).collect()
}

/// Names one file system by its mounts. Homes that are mounted one by one get their parent's name.
pub fn name_of<'a>(mounts: impl Iterator<Item = &'a MountInfo>) -> Option<String> {
    let points: Vec<&PathBuf> = mounts.map(|mount| &mount.mount_point).collect();
    let shortest = points.iter().min_by_key(|point| (point.as_os_str().len(), **point))?;
    let common = shortest.ancestors().find(|top| points.iter().all(|point| point.starts_with(top)));
    let name = common.filter(|top| top.parent().is_some()).unwrap_or(shortest);
    Some(name.to_string_lossy().replace("\\040", " ").chars().take(MAX_NAME_CHARS).collect())
}

/// One set of counters, as a source has just read it.
pub struct MountCounters<Counts = FileSystem> {
    /// It tells these counters from all others on the node.
    pub key: String,
    pub name: String,
    /// This is `None` if the read failed.
    pub counts: Option<Counts>,
}

impl MountCounters<[FileSystem; 2]> {
    /// Gives one of the two sets that a source keeps apart.
    pub fn set(&self, nth: usize) -> MountCounters {
        let counts = self.counts.as_ref().map(|sets| sets[nth].clone());
        MountCounters { key: self.key.clone(), name: self.name.clone(), counts }
    }
}

/// This is part of the watcher's checkpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rises {
    mounts: BTreeMap<String, Mount>,
    has_baseline: bool,
    /// The last read failed or has not come back, so the figures would be too low.
    pub is_behind: bool,
    /// What was counted under a key before the kernel gave that key to another mount.
    earlier: BTreeMap<String, FileSystem>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Mount {
    name: String,
    last: Option<FileSystem>,
    risen: Option<FileSystem>,
    is_behind: bool,
}

impl Rises {
    pub fn has_baseline(&self) -> bool {
        self.has_baseline
    }

    /// The first call is the baseline. What is mounted later has counted from 0.
    pub fn update(&mut self, readings: impl IntoIterator<Item = MountCounters>) {
        let fresh = self.has_baseline.then(FileSystem::default);
        self.is_behind = false;
        for MountCounters { key, name, counts } in readings {
            if self.mounts.len() == MAX_MOUNTS && !self.mounts.contains_key(&key) {
                log::once(
                    "mounts",
                    format_args!("only {MAX_MOUNTS} mounts of a kind are measured"),
                );
                continue;
            }
            let new = || Mount { last: fresh.clone(), ..Mount::default() };
            let mount = self.mounts.entry(key).or_insert_with(new);
            let (old, new) = (Path::new(&mount.name), Path::new(&name));
            let is_another =
                !old.starts_with(new) && !new.starts_with(old) && self.earlier.len() < MAX_MOUNTS;
            if let Some(risen) = mount.risen.take_if(|_| is_another) {
                self.earlier.entry(mount.name.clone()).or_default().add(risen);
            }
            (mount.name, mount.is_behind) = (name, counts.is_none());
            let Some(mut counts) = counts else { continue };
            let Some(mut last) = mount.last.replace(counts.clone()) else { continue };
            for (now, before) in counts.counters().into_iter().zip(last.counters()) {
                *now = now.map(|now| rise(before.unwrap_or(0), now));
            }
            mount.risen.get_or_insert_default().add(counts);
        }
        self.has_baseline = true;
    }

    /// Gives what has been counted under each name.
    fn by_name(&self) -> BTreeMap<String, FileSystem> {
        let current = self.mounts.values().filter(|mount| !mount.is_behind);
        let current = current.filter_map(|mount| Some((&mount.name, mount.risen.as_ref()?)));
        let mut all = BTreeMap::<_, FileSystem>::new();
        for (name, risen) in current.chain(&self.earlier).filter(|_| !self.is_behind) {
            all.entry(name.clone()).or_default().add(risen.clone());
        }
        all
    }

    pub fn report(&self, found: &mut Found) {
        self.report_with(found, &Self::default(), |_, _| ());
    }

    /// `more` has further counters of the same mounts, and `combine` takes them into the figures.
    pub fn report_with(
        &self,
        found: &mut Found,
        more: &Self,
        combine: fn(&mut FileSystem, FileSystem),
    ) {
        found.lacks_files |= self.is_behind || self.mounts.values().any(|mount| mount.is_behind);
        let mut more = more.by_name();
        for (name, mut risen) in self.by_name() {
            if let Some(more) = more.remove(&name) {
                combine(&mut risen, more);
            }
            let FileSystem {
                read_bytes, written_bytes, reads, writes, metadata_ops, wait_ms, ..
            } = risen;
            let counts = [read_bytes, written_bytes, reads, writes, metadata_ops, wait_ms];
            for (total, more) in sums_in(&mut found.host).into_iter().zip(counts) {
                *total = add_known(*total, more);
            }
            if risen.load() > 0 {
                let used = FileSystem { shared: !found.was_alone, ..risen };
                found.detail.file_systems.entry(name).or_default().add(used);
            }
        }
    }
}

/// Lists the figures that add up all file systems.
pub fn sums_in(host: &mut Host) -> [&mut Option<u64>; 6] {
    let Host {
        fs_read_bytes,
        fs_written_bytes,
        fs_reads,
        fs_writes,
        fs_metadata_ops,
        fs_wait_ms,
        ..
    } = host;
    [fs_read_bytes, fs_written_bytes, fs_reads, fs_writes, fs_metadata_ops, fs_wait_ms]
}

/// Names the file systems for doctor.
pub fn in_words<Counts>(kind: &str, readings: Vec<MountCounters<Counts>>) -> Option<String> {
    let mut names: Vec<_> = readings.into_iter().map(|reading| reading.name).collect();
    names.sort();
    names.dedup();
    (!names.is_empty()).then(|| format!("{kind} ({})", names.join(", ")))
}
