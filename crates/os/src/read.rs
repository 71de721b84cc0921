//! Reads the kernel's files, such as those of /proc, /sys and cgroups.
//!
//! A file that isn't there gives `None` quietly, because processes end and kernels differ. Any
//! other failure also gives `None`, but is logged once for each file name.

use std::fmt::Display;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::unistd::geteuid;
use procfs::{FromRead, ProcError};

use crate::log;

const LONGEST_ITEM: u64 = 64 << 10;

pub fn text(path: &Path) -> Option<String> {
    let bytes = checked(path, fs::read(path))?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Reads a file that may be long, a line at a time. A line is cut into pieces of 64 KiB at most.
pub fn lines(path: &Path) -> Option<impl Iterator<Item = String> + use<>> {
    items(path, b'\n')
}

/// Works like [`lines`], for a file whose items end with another byte.
pub fn items(path: &Path, end: u8) -> Option<impl Iterator<Item = String> + use<>> {
    let mut file = io::BufReader::new(checked(path, fs::File::open(path))?);
    Some(std::iter::from_fn(move || {
        let mut item = Vec::new();
        file.by_ref().take(LONGEST_ITEM).read_until(end, &mut item).ok().filter(|&n| n > 0)?;
        item.pop_if(|last| *last == end);
        Some(String::from_utf8_lossy(&item).into_owned())
    }))
}

/// Reads a file that holds one number. A cgroup's `max`, which means no limit, gives `None`.
pub fn number(path: &Path) -> Option<u64> {
    text(path).filter(|text| text.trim() != "max").and_then(|text| parse(path, &text))
}

/// Reads the number after `key` in a file of `key number` lines. Older kernels lack some keys.
pub fn keyed(path: &Path, key: &str) -> Option<u64> {
    parse(path, after_key(&text(path)?, key)?)
}

/// Finds what follows `key` in lines of `key value`.
pub fn after_key<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
}

pub fn metadata(path: &Path) -> Option<fs::Metadata> {
    checked(path, fs::metadata(path))
}

pub fn link(path: &Path) -> Option<PathBuf> {
    checked(path, fs::read_link(path))
}

pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    checked(folder, fs::read_dir(folder)).into_iter().flatten().flatten()
}

/// Reads one of the files that procfs has a type for, such as a process's `stat`.
pub fn parsed<T: FromRead>(path: &Path) -> Option<T> {
    // A process that has just ended may give an empty file. Its name need not be UTF-8.
    let text = text(path).filter(|text| !text.is_empty())?;
    T::from_read(text.as_bytes()).map_err(|error: ProcError| complain(path, error)).ok()
}

fn parse(path: &Path, text: &str) -> Option<u64> {
    text.trim().parse().map_err(|error| complain(path, error)).ok()
}

fn checked<T>(path: &Path, outcome: io::Result<T>) -> Option<T> {
    let is_expected = |error: &io::Error| match error.raw_os_error() {
        // The last two come from a process or a cgroup that went while its file was open.
        Some(libc::ENOENT | libc::ENOTDIR | libc::ESRCH | libc::ENODEV) => true,
        // Sites hide other users' processes from those who run the command.
        Some(libc::EACCES | libc::EPERM) => !geteuid().is_root(),
        _ => false,
    };
    outcome.map_err(|error| (!is_expected(&error)).then(|| complain(path, error))).ok()
}

fn complain(path: &Path, cause: impl Display) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    log::once(&name, format_args!("can't read {}: {cause}", path.display()));
}
