//! The trait that each source of host figures implements.

use std::path::Path;

use gpuacct_record::{Fault, Host};
use gpuacct_slurm::cgroup::Reading;

/// One thing that a node can tell about a job.
///
/// A source's fields are its part of the watcher's checkpoint, which other versions read. So their
/// names must differ from those of other sources, must never change, and need defaults.
pub trait Source {
    /// Takes one sample. There is one before the job starts, one after it ends, and many between.
    fn sample(&mut self, scene: &Scene);
    /// Sets the figures that the samples so far have given, and leaves the others unknown.
    fn report(&self, found: &mut Found);
}

/// What a source is told for one sample.
pub struct Scene<'a> {
    /// The folder that holds `proc` and `sys`. It is `/` on a node, and a made-up tree in tests.
    pub root: &'a Path,
    /// This is `None` while no step of the job runs here, and where Slurm uses no cgroups.
    pub cgroup: Option<Reading>,
    pub now_secs: i64,
    /// The plugin holds up a step's end for this sample.
    pub step_ended: bool,
    /// Another job has been on the node since the last sample, so the node's counters cover both.
    pub node_was_shared: bool,
}

/// What the sources have found.
#[derive(Default)]
pub struct Found {
    /// Without a cgroup, the record has no host figures at all.
    pub has_cgroup: bool,
    /// No other job was on the node.
    pub was_alone: bool,
    pub host: Host,
    /// The node's name is filled in later.
    pub faults: Vec<Fault>,
}

#[cfg(test)]
pub mod made_up {
    use std::fs;

    use super::*;

    /// A folder that stands in for a node's root.
    pub struct Root(tempfile::TempDir);

    impl Root {
        pub fn new() -> Self {
            Self(tempfile::tempdir().unwrap())
        }

        pub fn write(&self, path: &str, content: impl std::fmt::Display) {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content}\n")).unwrap();
        }

        pub fn scene(&self, cgroup: Option<Reading>) -> Scene<'_> {
            Scene {
                root: self.0.path(),
                cgroup,
                now_secs: 100,
                step_ended: false,
                node_was_shared: false,
            }
        }
    }

    pub fn found_by(source: &impl Source) -> Found {
        let mut found = Found::default();
        source.report(&mut found);
        found
    }
}
