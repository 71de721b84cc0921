//! `cargo xtask package`: one package for the programs, one for the portal, and one for each Slurm release's plugin.

mod formats;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use gpuacct_lab::layout;

use self::formats::{Content, Package};
use crate::apt;
use crate::build::{Build, PORTAL, RELEASES};
use crate::install::{PLUGIN, PROGRAMS, Tree};
use crate::shell::announce;
use crate::toolchain::{self, Toolchain, X86_64};

#[derive(Args)]
pub struct Options {
    /// Build for these machines only
    #[arg(long, value_delimiter = ',', value_parser = [X86_64, "aarch64"], default_value = "x86_64,aarch64")]
    arch: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    build(&options.arch.iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut files: Vec<_> =
        fs::read_dir(layout::packages())?.flatten().map(|entry| entry.path()).collect();
    files.sort();
    files.iter().for_each(|file| println!("{}", file.display()));
    Ok(())
}

pub fn build(archs: &[&str]) -> Result<()> {
    apt::provide(&[("dpkg-deb", "dpkg"), ("rpmbuild", "rpm"), ("readelf", "binutils")])?;
    let toolchain = Toolchain::fetch(archs)?;
    let _ = fs::remove_dir_all(layout::packages());
    fs::create_dir_all(layout::packages())?;
    // The command that writes the man pages must run here, whatever the packages are for.
    let command = compile(&toolchain, X86_64, RELEASES[0])?.join("gpuacct");
    for &arch in archs {
        announce(&format!("Packaging for {arch}"));
        let built = compile(&toolchain, arch, RELEASES[0])?;
        pack(arch, Content::Programs, |tree| {
            tree.add_programs(&built, &PROGRAMS)?;
            tree.add_texts(&command)
        })?;
        pack(arch, Content::Portal, |tree| tree.add_portal(&built))?;
        for release in RELEASES {
            let built = compile(&toolchain, arch, release)?;
            pack(arch, Content::Plugin(release), |tree| tree.add_programs(&built, [&PLUGIN]))?;
        }
    }
    Ok(())
}

/// Returns the folder with what was built.
fn compile(toolchain: &Toolchain, arch: &str, release: &str) -> Result<PathBuf> {
    let built = Build::Packaged(toolchain, arch).product(release)?;
    let mut names = PROGRAMS.iter().chain([&PLUGIN]).map(|&(name, _)| name).chain([PORTAL]);
    names.try_for_each(|name| toolchain::check_portable(&built.join(name)))?;
    Ok(built)
}

fn pack(arch: &str, content: Content, fill: impl FnOnce(&Tree) -> Result<()>) -> Result<()> {
    let work = tempfile::tempdir()?;
    let root = work.path().join("root");
    fill(&Tree::under_usr(&root))?;
    let package = Package { arch, content, root: &root, work: work.path() };
    let folder: &Path = &layout::packages();
    package.write_rpm(folder)?;
    package.write_deb(folder)
}
