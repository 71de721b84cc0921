//! The node's use of NFS, from /proc/self/mountstats.

use std::collections::BTreeMap;
use std::path::Path;

use gpuacct_config::{HostSettings, HostSource};
use gpuacct_os::read;
use gpuacct_record::FileSystem;
use gpuacct_record::units::sum_known;
use procfs::FromRead;
use procfs::process::{MountInfo, MountNFSStatistics, MountStats};
use serde::{Deserialize, Serialize};

use crate::mounts::{self, MountCounters, Rises};
use crate::source::{Found, Lane, Moment, SampleContext, Source};

const READS: [&str; 2] = ["READ", "READ_PLUS"];
const WRITES: [&str; 2] = ["WRITE", "COMMIT"];
/// A client sends these while nobody uses the mount.
const UPKEEP: [&str; 3] = ["NULL", "RENEW", "SEQUENCE"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Nfs {
    nfs: Rises,
    /// The bytes that went to and from the servers. Only these include mapped files.
    nfs_on_wire: Rises,
}

impl Source for Nfs {
    fn sample(&mut self, context: &SampleContext) {
        let readings = read_all(&context.root);
        // An automounter may bring the first mount in mid-job. systemd has one of its own in /proc.
        let may_come = || {
            let mounts = mounts::of_kind(&context.root, "autofs ");
            mounts.iter().any(|mount| !mount.mount_point.starts_with("/proc"))
        };
        if context.moment != Moment::Start || !readings.is_empty() || may_come() {
            self.nfs.update(readings.iter().map(|reading| reading.set(0)));
            self.nfs_on_wire.update(readings.iter().map(|reading| reading.set(1)));
        }
    }

    fn report(&self, found: &mut Found) {
        // The two overlap by an unknown amount, and either is the least that was moved.
        self.nfs.report_with(found, &self.nfs_on_wire, |used, on_wire| {
            used.read_bytes = used.read_bytes.max(on_wire.read_bytes);
            used.written_bytes = used.written_bytes.max(on_wire.written_bytes);
        });
    }

    fn give_up(&mut self) {
        self.nfs.is_behind = true;
    }

    fn lane(&self, context: &SampleContext) -> Lane {
        let is_allowed = context.settings.allows(HostSource::Nfs);
        if is_allowed { context.apart_if(self.nfs.has_baseline()) } else { Lane::Skip }
    }

    fn survey(&self, root: &Path, settings: &HostSettings) -> Option<String> {
        settings.allows(HostSource::Nfs).then(|| mounts::in_words("NFS", read_all(root)))?
    }
}

/// Mounts with one device number share their counters, so only one of them is read.
fn read_all(root: &Path) -> Vec<MountCounters<[FileSystem; 2]>> {
    let mut devices = BTreeMap::<String, Vec<MountInfo>>::new();
    for mount in mounts::of_kind(root, "nfs").into_iter().filter(|mount| mount.fs_type != "nfsd") {
        devices.entry(mount.majmin.clone()).or_default().push(mount);
    }
    let mut readings = BTreeMap::new();
    for (key, mounts) in devices {
        let name = mounts::name_of(mounts.iter()).unwrap_or_default();
        let point = mounts[0].mount_point.display().to_string();
        readings.insert(point, MountCounters { key, name, counts: None });
    }
    let file = (!readings.is_empty()).then(|| read::lines(&root.join("proc/self/mountstats")));
    let mut lines = file.flatten().into_iter().flatten().peekable();
    // The file has some KiB for each mount, so it is parsed a mount at a time.
    while let Some(head) = lines.next() {
        let point = head.split(' ').nth(4).filter(|_| head.contains(" statvers="));
        let Some(reading) = point.and_then(|point| readings.get_mut(point)) else { continue };
        let rest = std::iter::from_fn(|| lines.next_if(|line| !line.starts_with("device ")));
        reading.counts = parse(&rest.fold(head, |text, line| text + "\n" + &line));
    }
    readings.into_values().collect()
}

/// Gives the mount's counters, and the bytes on the wire.
pub(super) fn parse(one_mount: &str) -> Option<[FileSystem; 2]> {
    let MountNFSStatistics { bytes, events, per_op_stats, .. } =
        MountStats::from_read(one_mount.as_bytes()).ok()?.0.pop()?.statistics?;
    let calls = || per_op_stats.iter().filter(|(name, _)| !UPKEEP.contains(&name.as_str()));
    let count = |is_wanted: fn(&str) -> bool| {
        let wanted = calls().filter(|(name, _)| is_wanted(name));
        Some(wanted.map(|(_, call)| call.operations).fold(0, u64::saturating_add))
    };
    let on_wire = FileSystem {
        read_bytes: Some(bytes.server_read),
        written_bytes: Some(bytes.server_write),
        ..FileSystem::default()
    };
    let counts = FileSystem {
        kind: "nfs".to_owned(),
        // These are what programs asked for. The page cache keeps some of it off the wire.
        read_bytes: Some(bytes.normal_read.saturating_add(bytes.direct_read)),
        written_bytes: Some(bytes.normal_write.saturating_add(bytes.direct_write)),
        reads: count(|name| READS.contains(&name)),
        writes: count(|name| WRITES.contains(&name)),
        metadata_ops: count(|name| !READS.contains(&name) && !WRITES.contains(&name)),
        opens: Some(events.vfs_open),
        wait_ms: sum_known(
            calls().map(|(_, call)| call.cum_total_req_time.as_millis().try_into().ok()),
        ),
        shared: false,
    };
    Some([counts, on_wire])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::made_up::{Root, found_by};

    fn mount(root: &Root, mounts: &[(&str, u32)], times: u64) {
        let (mut info, mut stats) =
            ("2 1 0:9 / /home rw - autofs auto.home rw".to_owned(), String::new());
        for (point, device) in mounts {
            info += &format!("\n3 2 0:{device} / {point} rw - nfs4 filer:{point} rw");
            stats += &format!(
                "device auto.home mounted on {point} with fstype autofs\n\
                 device filer:{point} mounted on {point} with fstype nfs4 statvers=1.1\n\
                 \topts:\trw\n\tage:\t9\n\tcaps:\tcaps=0x3\n\tsec:\tflavor=1\n\
                 \tevents:\t0 0 0 0 {times} {}\n\tbytes:\t{} 0 {times} 0 5 0 0 0\n\
                 \tper-op statistics\n\tREAD: {times} 0 0 0 0 0 0 {} 0\n\
                 \tGETATTR: {} 0 0 0 0 0 0 {times} 0\n\tSEQUENCE: {times} 0 0 0 0 0 0 {times} 0\n\n",
                "0 ".repeat(22),
                100 * times,
                10 * times,
                3 * times,
            );
        }
        root.write("proc/self/mountinfo", info);
        root.write("proc/self/mountstats", stats);
    }

    #[test]
    fn an_export_that_is_mounted_twice_counts_once_and_an_automount_from_0() {
        let (root, mut source) = (Root::new(), Nfs::default());
        mount(&root, &[], 0);
        source.sample(&root.at(0));
        assert_eq!(source.lane(&root.at(1)), Lane::Apart);
        mount(&root, &[("/home/ann", 50), ("/home/bo", 50), ("/my\\040data", 51)], 2);
        source.sample(&root.at(1));

        let found = found_by(&source);
        assert_eq!(Vec::from_iter(found.detail.file_systems.keys()), ["/home", "/my data"]);
        let counts = found.detail.file_systems["/home"].clone().counters().map(|count| *count);
        assert_eq!(counts, [202, 0, 2, 0, 6, 2, 22].map(Some));
        assert_eq!(found.host.fs_read_bytes, Some(404));

        mount(&root, &[("/apps", 51)], 1);
        source.sample(&root.at(2));
        let used = found_by(&source).detail.file_systems;
        assert_eq!(["/my data", "/apps"].map(|name| used[name].read_bytes), [202, 101].map(Some));
    }

    #[test]
    fn mapped_files_count_by_the_wire_and_a_write_that_is_sent_late_counts_once() {
        let (root, mut source) = (Root::new(), Nfs::default());
        mount(&root, &[("/data", 50)], 0);
        let stats = read::text(&root.path().join("proc/self/mountstats")).unwrap();
        let mut moved = |secs, bytes: &str| {
            let line = format!("bytes:\t{bytes} 0 0");
            root.write("proc/self/mountstats", stats.replace("bytes:\t0 0 0 0 5 0 0 0", &line));
            source.sample(&root.at(secs));
            let host = found_by(&source).host;
            [host.fs_read_bytes, host.fs_written_bytes]
        };
        // Programs have read much from the cache before the job.
        moved(0, "900000 0 0 0 100 0");
        assert_eq!(moved(1, "900010 70 0 0 5100 0"), [5000, 70].map(Some));
        assert_eq!(moved(2, "900010 70 0 0 5100 70"), [5000, 70].map(Some));
        assert_eq!(moved(3, "908000 70 0 0 5100 300"), [8000, 300].map(Some));
    }
}
