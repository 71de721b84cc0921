//! Where things are kept on a node. Only root can enter these folders.
//!
//! The plugin and other nodes' versions rely on the paths of the sockets.

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub const RUN: &str = "/run/gpuacct";
pub const KEPT: &str = "/var/lib/gpuacct";
pub const SPOOL: &str = "/var/lib/gpuacct/spool";
/// Stored records stay here until slurmctld can no longer overwrite them.
pub const STORED: &str = "/var/lib/gpuacct/stored";
/// The one process that checks the stored records holds a lock on this file.
pub const RECHECK_LOCK: &str = "/var/lib/gpuacct/recheck.lock";
/// Records that can't be stored are kept here for good.
pub const SET_ASIDE: &str = "/var/lib/gpuacct/set-aside";
/// A node's GPUs as they were last seen, and those that have failed.
pub const GPUS: &str = "/var/lib/gpuacct/gpus.json";
/// A relay keeps all nodes' failed GPUs here.
pub const RELAYED_FAILURES: &str = "/var/lib/gpuacct/relayed-failures.json";

/// On trial, the records of the jobs that this node collects are added to this file.
pub const TRIAL: &str = "/var/lib/gpuacct/trial.txt";

pub fn in_run(name: &str) -> PathBuf {
    Path::new(RUN).join(name)
}

/// While this file is there, the plugin holds the job's steps until the watcher is ready for them.
pub fn hold_steps(job: impl Display) -> PathBuf {
    job_folder(job).join("hold-steps")
}

/// This folder holds a running job's checkpoints, from the prolog to the last reading.
pub fn job_folder(job: impl Display) -> PathBuf {
    in_run(&format!("job-{job}"))
}

pub fn socket(job: impl Display) -> PathBuf {
    in_run(&format!("{job}.sock"))
}

/// Where a batch host that isn't the collector waits for the record.
pub fn report_socket(job: impl Display) -> PathBuf {
    in_run(&format!("{job}.report.sock"))
}

/// Where a node with a failed GPU waits until the job's requeue is decided.
pub fn requeue_socket(job: impl Display) -> PathBuf {
    in_run(&format!("{job}.requeue.sock"))
}

/// The command finds our other programs from its own place in `bin`.
pub fn in_libexec(program: &str) -> std::io::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("../libexec/gpuacct").join(program))
}

/// Nodes reach a relay here.
pub fn relay_socket() -> PathBuf {
    in_run("relay.sock")
}

/// Where a process that has asked a relay for something waits for the reply.
pub fn reply_socket(token: u64) -> PathBuf {
    in_run(&format!("reply-{token:x}.sock"))
}
