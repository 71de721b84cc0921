//! What a process is doing, and which job it belongs to.

use gpuacct_os::read;
use procfs::process::{Io, Stat};

pub use crate::job_name::JobName;
use crate::process_table::file_of;
pub use crate::process_table::{Process, all, ancestors};
use crate::{HookEnv, cgroup};

const MAX_PROGRAM_CHARS: usize = 24;

/// Says whether a live process is this job's or another's. That is unknown when it is gone or in no
/// job.
pub fn belongs_to(pid: u32, env: &HookEnv) -> Option<bool> {
    let by_cgroup = cgroup::of_process(pid).and_then(|cgroup| cgroup.job.is(env));
    by_cgroup.or_else(|| ancestors(pid).find_map(|ancestor| ancestor.step_daemon_of())?.is(env))
}

/// Gives the file name of a process's program, in plain ASCII. Its title is not used, since that
/// could hold its arguments.
pub fn program(pid: u32) -> Option<String> {
    let path = read::link(&file_of(pid, "exe"))?;
    let name = path.file_name()?.to_string_lossy();
    let name = name.trim_end_matches(" (deleted)").chars();
    let plain = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
    let name = name.map(|c| if plain(c) { c } else { '?' });
    Some(name.take(MAX_PROGRAM_CHARS).collect())
}

/// Gives the state of each of a process's threads, as the kernel's letter.
pub fn thread_states(pid: u32) -> impl Iterator<Item = char> {
    let threads = read::entries(&file_of(pid, "task"));
    threads.filter_map(|thread| Some(read::parsed::<Stat>(&thread.path().join("stat"))?.state))
}

/// Gives the kernel's function in which each of a process's threads sleeps.
pub fn wait_channels(pid: u32) -> impl Iterator<Item = String> {
    let threads = read::entries(&file_of(pid, "task"));
    threads.filter_map(|thread| read::text(&thread.path().join("wchan")))
}

/// Gives the bytes read and written, by the process and by the children that it has waited for.
pub fn io_bytes(pid: u32) -> Option<[u64; 2]> {
    read::parsed(&file_of(pid, "io")).map(|io: Io| [io.rchar, io.wchar])
}
