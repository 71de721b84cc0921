//! Made-up nodes for the sources' tests.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gpuacct_slurm::cgroup::{CgroupCounters, JobCgroup};

use crate::probe::read_processes;
use crate::source::{Found, Moment, SampleContext, Source};

pub const CGROUP: &str = "sys/fs/cgroup/slurmstepd.scope/job_7";

/// A folder that stands in for a node's root.
pub struct Root(tempfile::TempDir);

impl Root {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, path: &str, content: impl std::fmt::Display) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    }

    pub fn program(&self, path: &str, script: &str) {
        self.write(path, format!("#!/bin/sh\n{script}"));
        fs::set_permissions(self.path().join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Writes a `stat` file for a process or thread that has used that many clock ticks.
    pub fn stat(&self, folder: &str, head: &str, parent: u32, ticks: u64, threads: u64) {
        let (first, then, last) = ("0 ".repeat(9), "0 ".repeat(5), "0 ".repeat(32));
        let text = format!("{head} {parent} {first}{ticks} {then}{threads} {last}");
        self.write(&format!("proc/{folder}/stat"), text);
    }

    pub fn context(&self, cgroup: Option<CgroupCounters>) -> SampleContext {
        SampleContext {
            root: self.path().to_owned(),
            cgroup_place: cgroup
                .as_ref()
                .and(JobCgroup::parse("0::/slurmstepd.scope/job_7/step_0")),
            processes: read_processes(self.path(), cgroup.as_ref()),
            cgroup,
            now_secs: 100,
            ..SampleContext::default()
        }
    }

    /// The job starts at second 0.
    pub fn at(&self, secs: u64) -> SampleContext {
        let moment = if secs == 0 { Moment::Start } else { Moment::Running };
        SampleContext {
            moment,
            age_ms: secs * 1000,
            uptime_ms: 1_000_000 + secs * 1000,
            ..self.context(None)
        }
    }
}

/// Gives what the source finds for a job that had its node to itself.
pub fn found_by(source: &impl Source) -> Found {
    let mut found = Found { was_alone: true, ..Found::default() };
    source.report(&mut found);
    found
}
