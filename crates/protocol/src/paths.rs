//! Where things are kept on a node. Only root can enter either folder.
//!
//! The plugin and other nodes' versions rely on the paths of the sockets.

use std::path::{Path, PathBuf};

use gpuacct_record::JobId;

pub const RUN: &str = "/run/gpuacct";
pub const SPOOL: &str = "/var/lib/gpuacct/spool";

pub fn in_run(name: &str) -> PathBuf {
    Path::new(RUN).join(name)
}

/// This folder holds a running job's checkpoints, from the prolog to the last reading.
pub fn job_folder(job: JobId) -> PathBuf {
    in_run(&format!("job-{job}"))
}

pub fn socket(job: JobId) -> PathBuf {
    in_run(&format!("{job}.sock"))
}

/// Where a batch host that isn't the collector waits for the record.
pub fn report_socket(job: JobId) -> PathBuf {
    in_run(&format!("{job}.report.sock"))
}
