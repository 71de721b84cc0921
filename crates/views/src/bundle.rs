//! The archive that a user sends to the site's support.

use std::io::{self, Write};
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use gpuacct_advice::TimeZone;
use gpuacct_config::Config;

use crate::pages::job_page;
use crate::{Judged, in_full};

pub struct Member {
    pub name: &'static str,
    pub holds: &'static str,
    pub content: Vec<u8>,
}

/// What Slurm's commands have printed, as far as they were asked.
#[derive(Default)]
pub struct FromSlurm {
    pub rows: Option<Vec<u8>>,
    pub script: Option<Vec<u8>>,
    pub version: Option<Vec<u8>>,
}

pub fn members(jobs: &[Judged], slurm: FromSlurm, config: &Config, zone: &TimeZone) -> Vec<Member> {
    let mut versions = format!("gpuacct {}\n", env!("CARGO_PKG_VERSION")).into_bytes();
    versions.extend(slurm.version.unwrap_or_default());
    let report = in_full::reports(jobs, true, config, zone);
    let json = format!("{:#}\n", in_full::to_json(jobs, config, zone));
    let members = [
        ("report.txt", "The report, with every GPU", Some(report.into_bytes())),
        ("job.html", "The same in pictures", Some(job_page(jobs, config, zone).into_bytes())),
        ("job.json", "The record, verdict and findings", Some(json.into_bytes())),
        ("sacct.txt", "Slurm's rows, with the steps", slurm.rows),
        ("script.sh", "The job's script", slurm.script),
        ("gpuacct.toml", "The site's settings", std::fs::read(gpuacct_config::PATH).ok()),
        ("versions.txt", "Of gpuacct and Slurm", Some(versions)),
    ];
    let member =
        |(name, holds, content): (_, _, Option<_>)| Some(Member { name, holds, content: content? });
    members.into_iter().filter_map(member).collect()
}

/// Writes a .tar.gz that has the members in that folder.
pub fn write(out: impl Write, folder: &str, members: &[Member]) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
    for Member { name, content, .. } in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, Path::new(folder).join(name), content.as_slice())?;
    }
    archive.into_inner()?.finish().map(drop)
}
