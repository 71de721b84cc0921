//! The node's use of GPFS, from `mmpmon`.

use std::path::Path;

use gpuacct_config::{HostSettings, HostSource};
use gpuacct_record::FileSystem;
use gpuacct_record::units::sum_known;
use serde::{Deserialize, Serialize};

use crate::mounts::{self, MountCounters, Rises};
use crate::source::{Found, Lane, Moment, SampleContext, Source};
use crate::tool;

const MMPMON: &str = "usr/lpp/mmfs/bin/mmpmon";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpfs {
    gpfs: Rises,
    gpfs_asked_ms: u64,
}

impl Source for Gpfs {
    fn sample(&mut self, context: &SampleContext) {
        self.gpfs_asked_ms = context.uptime_ms;
        if let Some(readings) = read_all(&context.root) {
            self.gpfs.update(readings);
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

fn read_all(root: &Path) -> Option<Vec<MountCounters>> {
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
    let readings: Vec<_> = answer.lines().filter_map(parse).map(reading).collect();
    // An answer without figures must not pass for a baseline of 0.
    (!readings.is_empty()).then_some(readings)
}

/// A line has a file system's name and counters, each after a key such as `_br_`.
pub(super) fn parse(line: &str) -> Option<(String, FileSystem)> {
    let words: Vec<_> = line.strip_prefix("_fs_io_s_")?.split_whitespace().collect();
    let word = |key: &str| words.chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
    let number = |key: &str| word(key)?.parse().ok();
    let counts = FileSystem {
        kind: "gpfs".to_owned(),
        read_bytes: number("_br_"),
        written_bytes: number("_bw_"),
        reads: number("_rdc_"),
        writes: number("_wc_"),
        metadata_ops: sum_known(["_oc_", "_cc_", "_dir_", "_iu_"].map(number)),
        opens: number("_oc_"),
        ..FileSystem::default()
    };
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
}
