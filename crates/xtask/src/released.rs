//! Builds the released gpuacct, so that scenarios can run it beside this one.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use gpuacct_lab::layout::{self, RELEASED_PREFIX, USUAL_RELEASE};

use crate::install::{self, PLUGIN, PROGRAMS, Tree};
use crate::shell::{self, announce};

/// This commit has version 1 of every format.
const COMMIT: &str = "15678c457d24345d89a324a8f09b36df1f1c6cc2";

pub fn build() -> Result<()> {
    let root = layout::released();
    let stamp = root.with_extension("commit");
    if root.exists() && fs::read_to_string(&stamp).is_ok_and(|built| built == COMMIT) {
        return Ok(());
    }
    announce(&format!("Building the released gpuacct, from commit {} (once)", &COMMIT[..7]));
    let work = tempfile::tempdir_in(layout::target())?;
    let (archive, source) = (work.path().join("source.tar"), work.path());
    let mut git = Command::new("git");
    git.current_dir(layout::workspace()).args(["archive", COMMIT, "--output"]).arg(&archive);
    shell::run(&mut git).context("the tests need the git history; try `git fetch --unshallow`")?;
    shell::run(Command::new("tar").arg("-xf").arg(&archive).current_dir(source))?;

    // These programs are never timed, so the quickest build will do.
    let mut cargo = shell::cargo();
    cargo.current_dir(source).args(["build", "--quiet", "--locked"]);
    cargo.args(install::PACKAGES.iter().flat_map(|package| ["--package", package]));
    cargo.env("CARGO_TARGET_DIR", source.join("target")).env("CARGO_PROFILE_DEV_DEBUG", "false");
    shell::run(cargo.env("GPUACCT_SLURM_RELEASE", USUAL_RELEASE))?;
    let tree = Tree { root: &root, prefix: RELEASED_PREFIX.as_ref() };
    tree.add_programs(&source.join("target/debug"), PROGRAMS.iter().chain([&PLUGIN]))?;
    Ok(fs::write(stamp, COMMIT)?)
}
