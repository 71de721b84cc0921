//! Paths as Slurm's configuration files name them.

use std::path::{Path, PathBuf};

pub fn matching(pattern: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten()
}
