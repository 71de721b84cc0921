//! Reads the driver's files. A failure is usual and quiet: they give EBUSY during a reset, EPERM
//! while a GPU sleeps, and EOPNOTSUPP for a sensor that a die lacks.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use gpuacct_os::read;

use crate::answers;

/// sysfs gives a file whole in one read, of a page at most.
const PAGE: usize = 4096;

pub fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut page = [0; PAGE];
    let length = File::open(path).and_then(|mut file| file.read(&mut page));
    let bytes = length.map(|length| page[..length].to_vec());
    answers::add(|| match &bytes {
        Ok(bytes) => format!("{}: {}", path.display(), bytes.escape_ascii()),
        Err(error) => format!("{}: error {error}", path.display()),
    });
    bytes
}

pub fn text(path: &Path) -> Option<String> {
    let text = String::from_utf8(bytes(path).ok()?).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn number(path: &Path) -> Option<u64> {
    text(path)?.parse().ok()
}

/// Finds the number after `key` in lines of `key number`.
pub fn keyed(text: &str, key: &str) -> Option<u64> {
    read::after_key(text, key)?.trim().parse().ok()
}

pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(folder)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

/// Lists the numbers of the entries whose names are that prefix and a number, in order.
pub fn numbered(folder: &Path, prefix: &str) -> io::Result<Vec<u32>> {
    let names = names(folder)?;
    let mut numbers: Vec<_> =
        names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
