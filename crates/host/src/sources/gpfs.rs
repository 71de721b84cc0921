//! The node's use of GPFS, from `mmpmon`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuacct_config::{HostSettings, HostSource};
use gpuacct_record::FileSystem;
use gpuacct_record::units::sum_known;
use serde::{Deserialize, Serialize};

use crate::mounts::{self, MountCounters, Rises};
use crate::source::{Found, Lane, Moment, SampleContext, Source};
use crate::tool;

const MMPMON: &str = "usr/lpp/mmfs/bin/mmpmon";
/// The keys of bytes read and written, which have 64 bits.
const BYTES: [&str; 2] = ["_br_", "_bw_"];
/// The keys of reads, writes, opens, closes, listings and inode updates, which have 32 bits.
const OPERATIONS: [&str; 6] = ["_rdc_", "_wc_", "_oc_", "_cc_", "_dir_", "_iu_"];
const WRAPS_AT: u64 = 1 << 32;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpfs {
    gpfs: Rises,
    gpfs_asked_ms: u64,
    /// Each file system's last counters, as if they had never wrapped.
    gpfs_unwrapped: BTreeMap<String, Stats>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stats {
    bytes: [Option<u64>; 2],
    operations: [Option<u64>; 6],
}

impl Stats {
    /// A counter that fell from its upper half has wrapped, unless the bytes fell too. Then it
    /// was reset, or the file system was mounted again.
    fn unwrapped(mut self, before: Self) -> Self {
        if self.bytes.iter().zip(before.bytes).any(|(&now, then)| now < then) {
            return self;
        }
        for (now, then) in self.operations.iter_mut().zip(before.operations) {
            let (Some(now), Some(then)) = (now, then) else { continue };
            let risen = now.wrapping_sub(then) % WRAPS_AT;
            if risen < WRAPS_AT / 2 {
                *now = then.saturating_add(risen);
            }
        }
        self
    }

    fn counts(self) -> FileSystem {
        let Self { bytes: [read_bytes, written_bytes], operations } = self;
        let [reads, writes, metadata @ ..] = operations;
        FileSystem {
            kind: "gpfs".to_owned(),
            read_bytes,
            written_bytes,
            reads,
            writes,
            metadata_ops: sum_known(metadata),
            opens: metadata[0],
            ..FileSystem::default()
        }
    }
}

impl Source for Gpfs {
    fn sample(&mut self, context: &SampleContext) {
        self.gpfs_asked_ms = context.uptime_ms;
        if let Some(readings) = read_all(&context.root) {
            let unwrap = |MountCounters { key, name, counts }: MountCounters<Stats>| {
                let counts = counts.map(|now| {
                    let last = self.gpfs_unwrapped.entry(key.clone()).or_insert(now);
                    *last = now.unwrapped(*last);
                    last.counts()
                });
                MountCounters { key, name, counts }
            };
            self.gpfs.update(readings.into_iter().map(unwrap));
        } else if self.gpfs.has_baseline() || !mounts::of_kind(&context.root, "gpfs ").is_empty() {
            self.give_up();
        }
    }

    fn report(&self, found: &mut Found) {
        self.gpfs.report(found);
    }

    fn give_up(&mut self) {
        self.gpfs.is_behind = true;
    }

    fn lane(&self, context: &SampleContext) -> Lane {
        match context.moment {
            Moment::Start if is_there(&context.root, &context.settings) => Lane::Slow,
            _ if !self.gpfs.has_baseline() => Lane::Skip,
            Moment::End => Lane::Apart,
            _ if context.is_time_for_costly(self.gpfs_asked_ms) => Lane::Slow,
            _ => Lane::Skip,
        }
    }

    fn survey(&self, root: &Path, settings: &HostSettings) -> Option<String> {
        mounts::in_words("GPFS", is_there(root, settings).then(|| read_all(root))??)
    }
}

fn is_there(root: &Path, settings: &HostSettings) -> bool {
    settings.allows(HostSource::Gpfs) && root.join(MMPMON).exists()
}

fn read_all(root: &Path) -> Option<Vec<MountCounters<Stats>>> {
    let answer = tool::ask(&root.join(MMPMON), &["-p", "-s"], "fs_io_s\n")?;
    let mounted = mounts::of_kind(root, "gpfs ");
    let reading = |(key, counts): (String, _)| {
        let own = mounted.iter().filter(|mount| {
            mount
                .mount_source
                .as_ref()
                .is_some_and(|source| source.trim_start_matches("/dev/") == key)
        });
        MountCounters {
            name: mounts::name_of(own).unwrap_or(key.clone()),
            counts: Some(counts),
            key,
        }
    };
    let lines = answer.lines().filter(|line| line.starts_with("_fs_io_s_"));
    let readings: Vec<_> = lines.map(|line| parse(line).map(reading)).collect::<Option<_>>()?;
    let names: BTreeSet<_> = readings.iter().map(|reading| &reading.key).collect();
    // An answer without figures must not pass for a baseline of 0, nor two file systems of one
    // name for a counter that rises and falls.
    (!names.is_empty() && names.len() == readings.len()).then_some(readings)
}

/// A line has a file system's name and counters, each after a key such as `_br_`.
pub(super) fn parse(line: &str) -> Option<(String, Stats)> {
    let words: Vec<_> = line.strip_prefix("_fs_io_s_")?.split_whitespace().collect();
    let word = |key: &str| words.chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
    let number = |key: &str| word(key)?.parse().ok();
    let counts = Stats { bytes: BYTES.map(number), operations: OPERATIONS.map(number) };
    (number("_rc_") == Some(0)).then_some((word("_fs_")?.to_owned(), counts))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::made_up::{Root, found_by};

    #[test]
    fn figures_are_unknown_after_a_failed_answer_until_the_next_and_mmpmon_is_asked_rarely() {
        let (root, mut source) = (Root::new(), Gpfs::default());
        assert_eq!(source.lane(&root.at(0)), Lane::Skip);
        root.write("proc/self/mountinfo", "40 1 0:44 / /gpfs/work rw - gpfs work1 rw");
        root.program(MMPMON, r#"read -r request; test "$request" = fs_io_s && cat "$0.answer""#);
        for (secs, code, count) in [(0, 0, 1000), (100, 1, 0), (200, 0, 1003)] {
            let answer = format!(
                "_fs_io_s_ _n_ 10.0.0.9 _nn_ n1 _rc_ {code} _t_ 1 _tu_ 2 _cl_ c _fs_ work1 _d_ 8 \
                 _br_ {count}000 _bw_ 7 _oc_ {count} _cc_ {count} _rdc_ {count} _wc_ 1 _dir_ 0 _iu_ 4"
            );
            root.write(&format!("{MMPMON}.answer"), answer);
            assert_eq!(source.lane(&root.at(secs)), Lane::Slow);
            source.sample(&root.at(secs));
            assert_eq!(found_by(&source).lacks_files, code != 0);
        }
        assert_eq!(source.lane(&root.at(220)), Lane::Skip);
        let counts =
            found_by(&source).detail.file_systems["/gpfs/work"].clone().counters().map(|n| *n);
        assert_eq!(counts, [Some(3000), Some(0), Some(3), Some(0), Some(6), Some(3), None]);
    }

    fn line(cluster: &str, code: u32, bytes: u64, opens: u32) -> String {
        format!(
            "_fs_io_s_ _n_ 10.0.0.9 _nn_ n1 _rc_ {code} _t_ 1 _tu_ 2 _cl_ {cluster} _fs_ work _d_ 8 \
             _br_ {bytes} _bw_ 0 _oc_ {opens} _cc_ {} _rdc_ 0 _wc_ 0 _dir_ 0 _iu_ 0\n",
            bytes * 1_000_000
        )
    }

    fn found_after(answers: &[String]) -> Found {
        let (root, mut source) = (Root::new(), Gpfs::default());
        root.program(MMPMON, r#"read -r request; cat "$0.answer""#);
        for (secs, answer) in (0..).zip(answers) {
            root.write(&format!("{MMPMON}.answer"), answer);
            source.sample(&root.at(secs));
        }
        found_by(&source)
    }

    #[test]
    fn a_counter_of_32_bits_goes_on_when_it_wraps_and_from_0_when_it_is_reset() {
        let readings = [(4000, u32::MAX - 1), (4000, 3), (4000, 5), (0, 2)];
        let answers = readings.map(|(bytes, opens)| line("c", 0, bytes, opens));
        let metadata = [2, 3, 4].map(|count| found_after(&answers[..count]).host.fs_metadata_ops);
        assert_eq!(metadata, [5, 7, 9].map(Some));
    }

    #[test]
    fn an_answer_with_a_failed_line_or_one_name_twice_is_unknown() {
        let good = line("a", 0, 5, 5);
        for more in [line("b", 1, 0, 0), line("b", 0, 9, 9)] {
            assert!(found_after(&[good.clone(), good.clone() + &more]).lacks_files);
        }
    }
}
