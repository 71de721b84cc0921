//! Keeps a stored record on the node for as long as slurmctld could overwrite it.

use std::time::Duration;

use gpuacct_os::{log, paths};
use gpuacct_protocol::Pending;
use gpuacct_slurm::{HookEnv, conf};

use crate::entry::Entry;

/// With MinJobAge=0 slurmctld never forgets a job, and its record is checked after this long.
const WITHOUT_PURGE: Duration = Duration::from_secs(24 * 3600);

/// Takes a record that has just been stored out of the spool.
pub fn keep_for_recheck(entry: Entry, pending: &Pending) {
    entry.postpone(time_to_forget(pending));
    let kept = entry.move_to(paths::STORED.as_ref());
    if log::or_log(pending.attempt.job, "keep the stored record", kept).is_none() {
        entry.remove();
    }
}

pub(crate) fn time_to_forget(pending: &Pending) -> Duration {
    let Pending { attempt, slurm_conf, .. } = pending;
    let env = HookEnv {
        job: attempt.job,
        cluster: attempt.cluster.clone(),
        slurm_conf: slurm_conf.clone(),
        ..HookEnv::default()
    };
    conf::forgets_after(&conf::of_job(&env)).unwrap_or(WITHOUT_PURGE)
}
