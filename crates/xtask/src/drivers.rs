//! NVIDIA's real libraries, from Debian's non-free area. They are unpacked, and never installed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gpuacct_lab::layout::{self, DRIVERS, USUAL_RELEASE};

use crate::apt;
use crate::shell::announce;

const LIBRARIES: [&str; 2] = ["libnvidia-ml.so", "libcuda.so"];

/// Fetches those that are missing. The lab must be built, since it tells which mirror to use.
pub fn provide() -> Result<()> {
    for (release, suite, packages) in DRIVERS {
        let folder = layout::driver(release);
        let place = |library: &str| folder.join(format!("{library}.1"));
        if LIBRARIES.iter().all(|library| place(library).exists()) {
            continue;
        }
        announce(&format!("Fetching driver {release}'s libraries into {}", folder.display()));
        fs::create_dir_all(&folder)?;
        let unpacked = tempfile::tempdir_in(&folder)?;
        apt::unpack(&mirror()?, suite, "non-free", &packages, unpacked.path())?;
        for library in LIBRARIES {
            let file =
                find(unpacked.path(), &format!("{library}.{release}.")).with_context(|| {
                    format!("in Debian {suite}, {packages:?} no longer have {library} of {release}")
                })?;
            fs::rename(file, place(library))?;
        }
    }
    Ok(())
}

fn mirror() -> Result<String> {
    let sources = fs::read_to_string(layout::tree(USUAL_RELEASE).join("etc/apt/sources.list"))?;
    Ok(sources.split_whitespace().nth(1).context("the lab's tree names no mirror")?.to_owned())
}

/// Finds a file whose name starts so, at any depth.
fn find(folder: &Path, start: &str) -> Option<PathBuf> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        let is_it = entry.file_name().to_string_lossy().starts_with(start);
        if is_it { Some(entry.path()) } else { find(&entry.path(), start) }
    })
}
