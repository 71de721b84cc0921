//! Which job a process belongs to.

use gpuacct_os::processes::{self, Process, ancestors, file_of};
use gpuacct_os::read;

pub use crate::job_name::JobName;
use crate::{HookEnv, cgroup};

/// Says whether a live process is this job's or another's. That is unknown when it is gone or in no
/// job.
pub fn belongs_to(pid: u32, env: &HookEnv) -> Option<bool> {
    let by_cgroup = cgroup::of_process(pid).and_then(|cgroup| cgroup.job.is(env));
    by_cgroup.or_else(|| ancestors(pid).find_map(|ancestor| step_daemon_of(&ancestor))?.is(env))
}

/// Lists the job's processes on this node that run as its owner, without Slurm's own.
pub fn of_owner(env: &HookEnv) -> impl Iterator<Item = Process> {
    processes::all().filter(|found| {
        found.uid() == Some(env.uid)
            && !found.is_daemon("slurmstepd")
            && belongs_to(found.pid, env) == Some(true)
    })
}

pub fn runs_step_of(process: &Process, env: &HookEnv) -> bool {
    step_daemon_of(process).and_then(|job| job.is(env)) == Some(true)
}

/// Reads a slurmstepd's job from its title, such as `slurmstepd: [12.batch]`.
pub(crate) fn step_daemon_of(process: &Process) -> Option<JobName> {
    if !process.is_daemon("slurmstepd") {
        return None;
    }
    let title = read::text(&file_of(process.pid, "cmdline"))?;
    JobName::parse(title.split_once('[')?.1.split_once('.')?.0)
}
