//! Releases the claims of jobs that ended without an epilog. Later jobs would otherwise count as
//! sharing the node and its GPUs with them.

use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use gpuacct_host::claims;
use gpuacct_os::{log, paths, processes};
use gpuacct_record::JobId;
use gpuacct_slurm::{HookEnv, LocalJob, process, scontrol};

/// The prolog goes on after this long, whether or not slurmctld has answered.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// slurmctld is asked only about jobs that have neither a watcher nor a step here.
pub fn release_claims(own: &LocalJob) {
    let mut suspects = claims::holders();
    suspects.retain(|&job| job != own.id() && !has_watcher(job) && !has_step(job));
    if suspects.is_empty() {
        return;
    }
    let (slurm, (at_work, done)) = (own.slurm.clone(), mpsc::channel::<()>());
    let _ = thread::Builder::new().spawn(move || {
        for job in suspects {
            if scontrol::running_since(&slurm, job).is_ok_and(|since| since.is_none()) {
                log::job(job, "it ended without an epilog; releasing its claims");
                claims::release_all(job);
            }
        }
        drop(at_work);
    });
    let _ = done.recv_timeout(LONGEST_WAIT);
}

/// A killed watcher leaves its socket's file behind, but the kernel lists only live sockets.
fn has_watcher(job: JobId) -> bool {
    let socket = paths::socket(job).display().to_string();
    let sockets = fs::read("/proc/net/unix").unwrap_or_default();
    String::from_utf8_lossy(&sockets).lines().any(|line| line.ends_with(&socket))
}

fn has_step(job: JobId) -> bool {
    let env = HookEnv { job, ..HookEnv::default() };
    processes::all().any(|process| process::runs_step_of(&process, &env))
}
