//! `gpuacct bundle`

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use gpuacct_os::child;
use gpuacct_slurm::listing;
use gpuacct_views::bundle::{self, FromSlurm, Member};
use gpuacct_views::table::{Cell, Field, Table};

use crate::error::{Error, at, say};
use crate::origin::Origin;
use crate::output::Format;
use crate::selection::job_id;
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

const FIELDS: &[Field<Member>] = &[
    ("file", "File", 0, |member| Cell::text(Some(member.name))),
    ("holds", "Holds", 0, |member| Cell::text(Some(member.holds))),
    ("bytes", "Bytes", 0, |member| Cell::Count(member.content.len() as u64)),
];

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let folder = format!("gpuacct-{}", options.job);
    let path = options.output.clone().unwrap_or_else(|| format!("{folder}.tar.gz").into());
    let members = members(options, site)?;
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
    file.and_then(|file| bundle::write(file, &folder, &members)).map_err(at(&path))?;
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
    let from_slurm = FromSlurm {
        rows: ask("sacct", &["-j", id, "-D", "-P", "-o", &fields]),
        script: script.flatten(),
        version: ask("sacct", &["--version"]),
    };
    Ok(bundle::members(&jobs, from_slurm, &site.config, &site.zone))
}
