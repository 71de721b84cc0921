//! Keeps a node's [`Memory`] on its disk.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{fs, io};

use gpuacct_os::clock::Clock;
use gpuacct_os::{files, log, paths, read};
use gpuacct_protocol::failed::FailedGpus;
use gpuacct_protocol::{Error, versioned};

use crate::memory::Memory;

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// Only root can read it. A node that has never had a GPU job has none.
pub fn load() -> Result<Option<Memory>, Error> {
    let json = match fs::read(unsaved()).or_else(|_| fs::read(paths::GPUS)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        json => json.map_err(gpuacct_os::at(paths::GPUS.as_ref()))?,
    };
    Ok(Some(of_this_boot(versioned::from_json(&json)?)))
}

/// Gives the node's failed GPUs, if its memory can be read.
pub fn list() -> Option<FailedGpus> {
    Some(load().ok()??.list())
}

/// The memory is here while the disk doesn't take it, so that staff are still told, and only once.
fn unsaved() -> PathBuf {
    paths::in_run("unsaved-gpus.json")
}

fn of_this_boot(mut memory: Memory) -> Memory {
    if let Some(boot) = read::text(BOOT_ID.as_ref()) {
        memory.note_boot(boot.trim());
    }
    memory
}

/// This is held from a GPU's entry until its node's drain is noted, so that nobody tells of the one
/// without the other.
pub(crate) fn hold_news() -> io::Result<fs::File> {
    files::lock(&paths::in_run("updating.lock"))
}

/// Gives the memory as it is after the change, even if it could not be saved. A full disk must
/// not keep a node with a lost GPU in service.
pub(crate) fn edit(change: impl FnOnce(&mut Memory)) -> Memory {
    let complain = |what: &str, error: &dyn std::fmt::Display| {
        log::once(what, format_args!("can't {what} the list of this node's GPUs: {error}"))
    };
    let lock = files::lock(&paths::in_run("gpus.lock"));
    let loaded = load().inspect_err(|error| complain("read", error));
    // A damaged file is replaced, and one that another version or a later try can read is not.
    let may_save = matches!(loaded, Ok(_) | Err(Error::Json(_)));
    let mut memory = loaded.ok().flatten().unwrap_or_else(|| of_this_boot(Memory::default()));
    let before = memory.list();
    change(&mut memory);
    if memory.list() != before || memory.changed_ms == 0 {
        memory.changed_ms = Clock::start().now().ms().max(memory.changed_ms + 1);
        memory.relays_told.clear();
    }
    memory.v = versioned::FORMAT_VERSION;
    let save = |_lock| -> io::Result<()> {
        let json = serde_json::to_vec(&memory)?;
        files::replace_durably(paths::GPUS.as_ref(), &json)
            .inspect(|()| _ = fs::remove_file(unsaved()))
            .inspect_err(|_| _ = files::replace_durably(&unsaved(), &json))
    };
    if may_save && let Err(error) = lock.and_then(save) {
        complain("save", &error);
    }
    memory
}
