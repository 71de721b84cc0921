//! A job's steps on this node. A step is named by the part of its id after the dot.

use std::path::Path;

use gpuacct_os::processes::{ancestors, file_of};
use gpuacct_os::read;

use crate::HookEnv;
use crate::process::step_daemon_of;

/// The numbers of Slurm's own steps. The extern step runs none of the user's programs.
const BATCH: u32 = 0xffff_fffb;
const INTERACTIVE: u32 = 0xffff_fffa;
const FIRST_SPECIAL: u32 = 0xffff_fff0;

/// Each running step has a socket such as `n1_12.0` in slurmd's spool folder.
pub fn running(spool: &Path, env: &HookEnv) -> Vec<String> {
    let start = format!("{}_{}.", env.node, env.job);
    let step = |name: &str| named(name.strip_prefix(&start)?);
    read::entries(spool).filter_map(|entry| step(entry.file_name().to_str()?)).collect()
}

/// Finds a live process's step in its cgroup's path, or else in the title of its step's daemon.
pub fn of_process(pid: u32) -> Option<String> {
    let by_cgroup =
        read::text(&file_of(pid, "cgroup")).and_then(|text| named(text.split_once("/step_")?.1));
    by_cgroup.or_else(|| {
        let daemon = ancestors(pid).find(|ancestor| step_daemon_of(ancestor).is_some())?;
        named(read::text(&file_of(daemon.pid, "cmdline"))?.split_once('.')?.1)
    })
}

/// Reads the step at the start of the text. What follows, such as a component's `+1`, is ignored.
fn named(text: &str) -> Option<String> {
    let word = text.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    match (word, word.parse()) {
        ("batch", _) | (_, Ok(BATCH)) => Some("batch".to_owned()),
        ("interactive", _) | (_, Ok(INTERACTIVE)) => Some("interactive".to_owned()),
        (_, Ok(..FIRST_SPECIAL)) => Some(word.to_owned()),
        _ => None,
    }
}
