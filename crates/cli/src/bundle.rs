//! `gpuacct bundle`

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use flate2::{Compression, write::GzEncoder};
use gpuacct_review::pages::job_page;
use gpuacct_review::table::{Cell, Field, Table};
use gpuacct_slurm::{child, listing};

use crate::error::{Error, at, say};
use crate::output::Format;
use crate::selection::{Origin, job_id};
use crate::show;
use crate::site::Site;

const SLURM_LIMIT: Duration = Duration::from_secs(60);
const STEP_FIELDS: &str = "ExitCode,DerivedExitCode,ReqTRES,TotalCPU,MaxRSS";

#[derive(Args)]
pub struct Options {
    /// Such as 123, 123_4 or 123+1
    #[arg(value_parser = job_id)]
    job: String,
    /// The archive to write [default: gpuacct-JOB.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add the job's script, if Slurm still has it. It may hold secrets
    #[arg(long, conflicts_with = "from")]
    with_script: bool,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    format: Format,
}

struct Member {
    name: &'static str,
    holds: &'static str,
    content: Vec<u8>,
}

const FIELDS: &[Field<Member>] = &[
    ("file", "File", 0, |member| Cell::text(Some(member.name))),
    ("holds", "Holds", 0, |member| Cell::text(Some(member.holds))),
    ("bytes", "Bytes", 0, |member| Cell::Count(member.content.len() as u64)),
];

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let folder = format!("gpuacct-{}", options.job);
    let path = options.output.clone().unwrap_or_else(|| format!("{folder}.tar.gz").into());
    let members = members(options, site)?;
    write_archive(&path, &folder, &members).map_err(at(&path))?;
    let mut table = Table::of(FIELDS, &members);
    table.notes.push(format!("These are in {}. The job's output is not.", path.display()));
    Ok(options.format.print(&table, "", &site.zone, out)?)
}

fn members(options: &Options, site: &Site) -> Result<Vec<Member>, Error> {
    let jobs = options.origin.one_job(site, &options.job)?;
    let ask = |program: &str, arguments: &[&str]| {
        let mut command = site.slurm(program);
        let clusters = &options.origin.clusters;
        command.args((!clusters.is_empty()).then(|| format!("--clusters={}", clusters.join(","))));
        let asked = options
            .origin
            .from
            .is_none()
            .then(|| child::run(command.args(arguments), &[], SLURM_LIMIT));
        asked?.ok().filter(|output| !output.is_empty())
    };
    let (id, fields) = (options.job.as_str(), format!("{STEP_FIELDS},{}", listing::FIELDS));
    let script = options.with_script.then(|| {
        let stored = || {
            ask("sacct", &["-j", id, "--batch-script"])
                .filter(|script| !script.ends_with(b"NONE\n"))
        };
        let script = ask("scontrol", &["write", "batch_script", id, "-"]).or_else(stored);
        script.or_else(|| {
            say("Slurm no longer has the job's script; attach it yourself");
            None
        })
    });
    let mut versions = format!("gpuacct {}\n", env!("CARGO_PKG_VERSION")).into_bytes();
    versions.extend(ask("sacct", &["--version"]).unwrap_or_default());
    let members = [
        (
            "report.txt",
            "The report, with every GPU",
            Some(show::reports(&jobs, true, site).into_bytes()),
        ),
        (
            "job.html",
            "The same in pictures",
            Some(job_page(&jobs, &site.config, &site.zone).into_bytes()),
        ),
        (
            "job.json",
            "The record, verdict and findings",
            Some(format!("{:#}\n", show::to_json(&jobs, site)).into_bytes()),
        ),
        (
            "sacct.txt",
            "Slurm's rows, with the steps",
            ask("sacct", &["-j", id, "-D", "-P", "-o", &fields]),
        ),
        ("script.sh", "The job's script", script.flatten()),
        ("gpuacct.toml", "The site's settings", std::fs::read(gpuacct_config::PATH).ok()),
        ("versions.txt", "Of gpuacct and Slurm", Some(versions)),
    ];
    let member =
        |(name, holds, content): (_, _, Option<_>)| Some(Member { name, holds, content: content? });
    Ok(members.into_iter().filter_map(member).collect())
}

fn write_archive(path: &Path, folder: &str, members: &[Member]) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    for member in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(member.content.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(
            &mut header,
            Path::new(folder).join(member.name),
            member.content.as_slice(),
        )?;
    }
    archive.into_inner()?.finish().map(drop)
}
