//! Wraps a laid-out tree as .deb and as .rpm, with each system's own tool.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::build::{PORTAL, RELEASES};
use crate::install::place;
use crate::shell;
use crate::toolchain::X86_64;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const AFTER_REMOVAL: &str = include_str!("../../../../packaging/after-removal");
const ENABLES_NOTHING: &str = "Installing enables nothing. The manual says what does.";

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Programs,
    Portal,
    /// The plugin for that Slurm release.
    Plugin(&'static str),
}

pub struct Package<'a> {
    pub arch: &'a str,
    pub content: Content,
    pub root: &'a Path,
    pub work: &'a Path,
}

fn plugin_name(release: &str) -> String {
    format!("gpuacct-slurm-{release}")
}

impl Package<'_> {
    fn name(&self) -> String {
        match self.content {
            Content::Programs => "gpuacct".to_owned(),
            Content::Portal => PORTAL.to_owned(),
            Content::Plugin(release) => plugin_name(release),
        }
    }

    fn summary(&self) -> String {
        match self.content {
            Content::Portal => "gpuacct's web portal for users, coordinators and staff".to_owned(),
            Content::Plugin(release) => format!("gpuacct's SPANK plugin for Slurm {release}"),
            Content::Programs => "Tells every Slurm job what it did with its GPUs".to_owned(),
        }
    }

    /// The plugins share one path, so installing one takes the other out.
    fn rivals(&self) -> String {
        let others =
            RELEASES.into_iter().filter(|&release| Content::Plugin(release) != self.content);
        others.map(plugin_name).collect::<Vec<_>>().join(", ")
    }

    /// This adds its own files to the tree, so it comes last.
    pub fn write_deb(&self, folder: &Path) -> Result<()> {
        let (name, summary, rivals) = (self.name(), self.summary(), self.rivals());
        let arch = if self.arch == X86_64 { "amd64" } else { "arm64" };
        let relations = match self.content {
            Content::Plugin(_) => {
                format!("Depends: gpuacct (>= {VERSION})\nConflicts: {rivals}\nReplaces: {rivals}")
            }
            Content::Programs | Content::Portal => {
                "Depends: libc6 (>= 2.28), libgcc-s1 | libgcc1".to_owned()
            }
        };
        let control = format!(
            "Package: {name}\nVersion: {VERSION}\nArchitecture: {arch}\nMaintainer: The gpuacct project\n\
             Section: admin\nPriority: optional\n{relations}\nDescription: {summary}\n {ENABLES_NOTHING}\n"
        );
        place(control.as_bytes(), &self.root.join("DEBIAN/control"), 0o644)?;
        if self.content == Content::Programs {
            place(AFTER_REMOVAL.as_bytes(), &self.root.join("DEBIAN/postrm"), 0o755)?;
        }
        let mut dpkg = Command::new("dpkg-deb");
        dpkg.args(["--root-owner-group", "-Zgzip", "--build"]).arg(self.root);
        shell::output(dpkg.arg(folder.join(format!("{name}_{VERSION}_{arch}.deb")))).map(drop)
    }

    pub fn write_rpm(&self, folder: &Path) -> Result<()> {
        let (name, summary, root) = (self.name(), self.summary(), self.root.display());
        let (relations, contents) = match self.content {
            Content::Plugin(_) => (
                format!("Requires: gpuacct >= {VERSION}\nConflicts: {}", self.rivals()),
                "%files\n%defattr(-,root,root,755)\n/usr/lib/gpuacct".to_owned(),
            ),
            Content::Portal => (
                "Requires: glibc >= 2.28, libgcc".to_owned(),
                "%files\n%defattr(-,root,root,755)\n/usr/bin/*\n/usr/lib/systemd/system/*\n/usr/share/gpuacct-portal"
                    .to_owned(),
            ),
            Content::Programs => (
                "Requires: glibc >= 2.28, libgcc".to_owned(),
                format!(
                    "%postun\n{}\n%files\n%defattr(-,root,root,755)\n/usr/bin/*\n/usr/libexec/*\n\
                     /usr/lib/systemd/system/*\n/usr/share/gpuacct\n/usr/share/*/*completions*/*\n\
                     /usr/share/zsh/*/*\n%doc /usr/share/doc/*\n%doc /usr/share/man/*/*",
                    AFTER_REMOVAL.replace('%', "%%"),
                ),
            ),
        };
        // The programs are built and stripped already, and EL8's rpm reads gzip.
        let spec = format!(
            "%define __os_install_post %{{nil}}\n%define _build_id_links none\n%define _binary_payload w9.gzdio\n\
             %define _rpmfilename %%{{NAME}}-%%{{VERSION}}-%%{{RELEASE}}.%%{{ARCH}}.rpm\n\
             Name: {name}\nVersion: {VERSION}\nRelease: 1\nSummary: {summary}\nLicense: MIT OR Apache-2.0\n\
             AutoReqProv: no\n{relations}\n%description\n{ENABLES_NOTHING}\n\
             %install\ncp -a '{root}/.' '%{{buildroot}}'\n{contents}\n"
        );
        let spec_file = self.work.join("package.spec");
        fs::write(&spec_file, spec)?;
        let mut rpmbuild = Command::new("rpmbuild");
        rpmbuild.args(["-bb", "--quiet", "--target", self.arch]);
        for (name, path) in [("_topdir", self.work), ("_rpmdir", folder)] {
            rpmbuild.arg(format!("--define={name} {}", path.display()));
        }
        shell::output(rpmbuild.arg(spec_file)).map(drop)
    }
}
