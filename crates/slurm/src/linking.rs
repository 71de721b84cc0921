//! Finds the library that Slurm's own commands use, by reading their ELF headers.
//!
//! A folder may hold the libraries of several releases, and distributions name them differently.

use std::fs;
use std::path::{Path, PathBuf};

use object::Endianness;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::elf::{Dyn, FileHeader};

/// Sites wrap commands in scripts, so the others are tried if sacct is one.
const PROGRAMS: [&str; 4] = ["bin/sacct", "bin/scontrol", "bin/squeue", "sbin/slurmd"];

/// Gives a path, or a bare name if the program leaves the search to the system's loader.
pub fn slurm_library(prefix: &Path) -> Option<PathBuf> {
    PROGRAMS.iter().find_map(|program| linked_by(&prefix.join(program).canonicalize().ok()?))
}

fn linked_by(program: &Path) -> Option<PathBuf> {
    let bytes = fs::read(program).ok()?;
    let file = bytes.as_slice();
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, file).ok()?;
    let (entries, strings) = sections.dynamic(endian, file).ok()??;
    let strings = sections.strings(endian, file, strings).ok()?;
    let texts = |tag: u32| {
        let tagged = entries.iter().filter(move |entry| entry.tag32(endian) == Some(tag));
        tagged.filter_map(move |entry| str::from_utf8(entry.string(endian, strings).ok()?).ok())
    };
    let name = texts(DT_NEEDED).find(|name| name.starts_with("libslurm"))?;
    let origin = program.parent()?.to_str()?;
    let folders = texts(DT_RUNPATH).chain(texts(DT_RPATH)).flat_map(|list| list.split(':'));
    let folders =
        folders.map(|folder| folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin));
    let found = folders.map(|folder| Path::new(&folder).join(name)).find(|path| path.exists());
    Some(found.unwrap_or_else(|| name.into()))
}
