//! `cargo xtask install`

use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use gpuacct_lab::layout;

use crate::build::{Build, PORTAL};
use crate::shell::{self, announce};

/// What cargo builds, and where it goes under the prefix.
pub const PROGRAMS: [(&str, &str); 5] = [
    ("watcher", "libexec/gpuacct/watcher"),
    ("python-stack", "libexec/gpuacct/python-stack"),
    ("prolog", "libexec/gpuacct/prolog"),
    ("epilog", "libexec/gpuacct/epilog"),
    ("gpuacct", "bin/gpuacct"),
];
pub const PLUGIN: (&str, &str) = ("libgpuacct_spank.so", "lib/gpuacct/gpuacct.so");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/gpuacct"),
    ("zsh", "share/zsh/site-functions/_gpuacct"),
    ("fish", "share/fish/vendor_completions.d/gpuacct.fish"),
];
/// The source tree's files that go along, and their folders under the prefix.
const TEXTS: [(&str, &str); 11] = [
    ("packaging/health-check", "libexec/gpuacct"),
    ("packaging/mail-prog", "libexec/gpuacct"),
    ("slurm-conf-examples", "share/gpuacct"),
    ("packaging/gpuacct-flush.service", "lib/systemd/system"),
    ("packaging/gpuacct-flush.timer", "lib/systemd/system"),
    ("packaging/gpuacct-digest.service", "lib/systemd/system"),
    ("packaging/gpuacct-digest.timer", "lib/systemd/system"),
    ("packaging/gpuacct-relay.service", "lib/systemd/system"),
    ("docs", "share/doc/gpuacct"),
    ("LICENSE-APACHE", "share/doc/gpuacct"),
    ("LICENSE-MIT", "share/doc/gpuacct"),
];

#[derive(Args)]
pub struct Options {
    /// The Slurm release to build the plugin for, such as 24.11 [default: the one on PATH]
    #[arg(long, value_name = "X.YY")]
    slurm: Option<String>,
    /// The folder that will hold bin/, lib/, libexec/ and share/
    #[arg(long, value_name = "DIR", default_value = "/usr")]
    prefix: PathBuf,
    /// Lay the tree out under this folder, which needs no root
    #[arg(long, value_name = "DIR")]
    destdir: Option<PathBuf>,
}

pub fn run(Options { slurm, prefix, destdir }: &Options) -> Result<()> {
    ensure!(prefix.is_absolute(), "--prefix must be an absolute path, such as /opt/gpuacct");
    if destdir.is_none() && prefix == Path::new("/usr") {
        shell::need_root("install", "to write to /usr (or give --destdir)")?;
    }
    let release = slurm.clone().map_or_else(installed_release, Ok)?;
    let tree = Tree { root: destdir.as_deref().unwrap_or(Path::new("/")), prefix };
    tree.install(Build::Release, &release)?;
    PROGRAMS
        .iter()
        .chain([&PLUGIN])
        .for_each(|(_, path)| println!("{}", tree.path(path).display()));
    println!("{}", tree.path("bin").join(PORTAL).display());
    let libexec = (prefix != Path::new("/usr"))
        .then(|| format!(" libexec={}", prefix.join("libexec/gpuacct").display()));
    announce("Nothing is enabled yet. This line in plugstack.conf does that:");
    println!("optional {}{}", prefix.join(PLUGIN.1).display(), libexec.unwrap_or_default());
    Ok(())
}

pub struct Tree<'a> {
    pub root: &'a Path,
    pub prefix: &'a Path,
}

impl<'a> Tree<'a> {
    pub fn under_usr(root: &'a Path) -> Self {
        Self { root, prefix: Path::new("/usr") }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(self.prefix.strip_prefix("/").unwrap_or(self.prefix)).join(name)
    }

    pub fn install(&self, build: Build, release: &str) -> Result<()> {
        announce(&format!("Building gpuacct for Slurm {release}"));
        let built = build.product(release)?;
        self.add_programs(&built, PROGRAMS.iter().chain([&PLUGIN]))?;
        if build.has_portal() {
            self.add_portal(&built)?;
        }
        self.add_texts(&built.join("gpuacct"))
    }

    pub fn add_portal(&self, built: &Path) -> Result<()> {
        self.add_programs(built, [&(PORTAL, format!("bin/{PORTAL}").as_str())])?;
        self.add_text(
            &layout::workspace().join("packaging/ondemand"),
            &Path::new("share").join(PORTAL).join("ondemand"),
        )?;
        let unit = format!("{PORTAL}.service");
        self.add_text(
            &layout::workspace().join("packaging").join(&unit),
            &Path::new("lib/systemd/system").join(unit),
        )
    }

    pub fn add_programs<'b>(
        &self,
        built: &Path,
        programs: impl IntoIterator<Item = &'b (&'b str, &'b str)>,
    ) -> Result<()> {
        programs.into_iter().try_for_each(|(name, path)| {
            place(&fs::read(built.join(name))?, &self.path(path), 0o755)
        })
    }

    /// `command` is a `gpuacct` that runs on this machine, and writes its own manual.
    pub fn add_texts(&self, command: &Path) -> Result<()> {
        for (shell, path) in COMPLETIONS {
            place(
                &shell::output(Command::new(command).args(["completions", shell]))?,
                &self.path(path),
                0o644,
            )?;
        }
        let pages = tempfile::tempdir()?;
        shell::run(Command::new(command).arg("man-pages").arg(pages.path()))?;
        self.add_text(pages.path(), Path::new("share/man/man1"))?;
        TEXTS.iter().try_for_each(|(source, folder)| {
            let source = layout::workspace().join(source);
            self.add_text(&source, &Path::new(folder).join(source.file_name().unwrap_or_default()))
        })
    }

    /// Paths under /usr in examples and units are made this prefix's.
    fn add_text(&self, source: &Path, name: &Path) -> Result<()> {
        if source.is_dir() {
            return fs::read_dir(source)?.try_for_each(|entry| {
                let entry = entry?;
                self.add_text(&entry.path(), &name.join(entry.file_name()))
            });
        }
        let mut content = fs::read(source)?;
        if source.extension().is_some_and(|extension| extension == "conf" || extension == "service")
            && self.prefix != Path::new("/usr")
        {
            let libexec = self.prefix.join("libexec/gpuacct");
            let text = String::from_utf8(content)?
                .replace("/usr/", &self.prefix.join("").to_string_lossy());
            content = text
                .replace("gpuacct.so\n", &format!("gpuacct.so libexec={}\n", libexec.display()))
                .into();
        }
        place(&content, &self.path(name), if content.starts_with(b"#!") { 0o755 } else { 0o644 })
    }
}

/// Puts a file in place by a rename, so that running programs and loaded plugins keep their old
/// one.
pub fn place(content: &[u8], path: &Path, mode: u32) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let place = || {
        fs::DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        draft.persist(path).map(drop).map_err(|failed| failed.error)
    };
    place().with_context(|| format!("can't install {}", path.display()))
}

/// The programs print a line such as `slurm-wlm 24.11.5`.
fn installed_release() -> Result<String> {
    let release = |program: &str| {
        let output = Command::new(program).arg("-V").output().ok()?;
        let version = String::from_utf8(output.stdout).ok()?;
        Some(version.split_whitespace().nth(1)?.get(..5)?.to_owned())
    };
    let found = ["slurmd", "/usr/sbin/slurmd", "sinfo"].into_iter().find_map(release);
    found.context("found no Slurm here; name its release, as in --slurm 24.11")
}
