//! The one process on a node that checks its stored records. It ends when none is left.

use std::fs::File;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, SystemTime};

use gpuacct_config::Site;
use gpuacct_delivery::helper::Helper;
use gpuacct_delivery::{Courier, recheck};
use gpuacct_os::{log, paths};

use crate::task::Task;

/// The process looks at the settings at least this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A check is put off for this long, so that a busy node's records share one call of sacct.
const GATHERING: Duration = Duration::from_secs(15);

/// Starts the process, unless it runs already or has nothing to do.
pub fn start(helper: &Helper) {
    if lock_if_needed().is_some() {
        let mut command = helper.command(Task::Recheck);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Err(error) = command.spawn() {
            log::warn(format_args!("can't start the check of stored records: {error}"));
        }
    }
}

pub fn run() {
    // A watcher that found the lock taken may have added a record just before it was released.
    while let Some(_lock) = lock_if_needed() {
        while let Some(due) = recheck::next_due() {
            let until_due = due.duration_since(SystemTime::now()).unwrap_or_default();
            thread::sleep((until_due + GATHERING).min(LONGEST_PAUSE));
            let site = Site::load();
            if !site.may_write() {
                return;
            }
            recheck::run(&Courier { config: &site.config, route: &Helper::this_program() });
        }
    }
}

fn lock_if_needed() -> Option<File> {
    recheck::next_due()?;
    let lock = File::create(paths::RECHECK_LOCK).ok()?;
    lock.try_lock().ok().map(|()| lock)
}
