//! The `gpuacct` command. Each subcommand has a file.
#![forbid(unsafe_code)]

mod bundle;
mod digest;
mod doctor;
mod filter;
mod flush;
mod html;
mod live;
mod manual;
mod output;
mod parallel;
mod selection;
mod selftest;
mod show;
mod tables;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gpuacct_config::Config;
use gpuacct_report::{TimeZone, format};

/// Tells every Slurm job, and the site, what the job did with its GPUs.
#[derive(Parser)]
#[command(name = "gpuacct", version)]
struct Arguments {
    /// Take thresholds and rates from this file [default: /etc/gpuacct/gpuacct.toml]
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a job's report, for each of its attempts
    Show(show::Options),
    /// List jobs, your own unless you say otherwise
    Jobs(tables::Options),
    /// Rank users, accounts, nodes and more by the GPU-hours that they wasted
    Top(tables::TopOptions),
    /// Say whether the jobs used their GPUs, and how well
    Summary(tables::SummaryOptions),
    /// List hardware faults by node and GPU, with the jobs that they hit
    Faults(tables::FaultsOptions),
    /// Write a web page about one job, or a review of many
    Html(html::Options),
    /// Write a note for each wasteful user, ready for the site's mailer
    Digest(digest::Options),
    /// Write one archive about a job, for a support ticket
    Bundle(bundle::Options),
    /// Check this node's set-up, and say how to mend it (changes nothing)
    Doctor(doctor::Options),
    /// Deliver the records that wait in this node's spool (needs root)
    Flush,
    /// Run a known load on a GPU, and compare what gpuacct measures with it (needs no Slurm)
    Selftest(selftest::Options),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    SelftestLoad(selftest::LoadOptions),
    #[command(hide = true)]
    LivePart { job: u32 },
    #[command(hide = true)]
    DoctorProbe,
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Node(#[from] gpuacct_node::Error),
    #[error("{0}")]
    Gpu(#[from] gpuacct_gpu::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Failed(String),
}

/// For `map_err`: names the file that an error is about.
fn at<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::Failed(format!("{}: {error}", path.display()))
}

/// What every view of jobs needs.
struct Site {
    config: Config,
    zone: TimeZone,
}

impl Site {
    /// A user can't mend the site's file, so only a file that they named can stop them.
    fn load(named: Option<&Path>) -> Result<Self, Error> {
        let path = named.unwrap_or(Path::new(gpuacct_config::PATH));
        named.map(|path| path.metadata().map_err(at(path))).transpose()?;
        let config = match Config::load(path) {
            Ok((config, bad_keys)) => {
                bad_keys.iter().for_each(|bad| say(format_args!("{}: {bad}", path.display())));
                config
            }
            Err(error) if named.is_some() => return Err(at(path)(error)),
            Err(error) => {
                say(format_args!("{}: {error}; using the defaults", path.display()));
                Config::default()
            }
        };
        Ok(Self { config, zone: TimeZone::system() })
    }

    fn slurm(&self, program: &str) -> std::process::Command {
        gpuacct_slurm::Installation::users_command(self.config.slurm_prefix.as_deref(), program)
    }
}

/// To standard error. A message may quote a user's text.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "gpuacct: {}", format::name(&message.to_string(), 2000));
}

fn main() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    // For these the exit status is a result, which a closed pipe must not turn into success.
    let is_a_check = matches!(command, Command::Doctor(_) | Command::Flush | Command::Selftest(_));
    match run(command, config.as_deref()) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            return ExitCode::from(u8::from(is_a_check));
        }
        Err(error) => say(error),
    }
    ExitCode::FAILURE
}

fn run(command: Command, config: Option<&Path>) -> Result<(), Error> {
    let site = || Site::load(config);
    let (out, lines) = (&mut BufWriter::new(io::stdout()), &mut io::stdout());
    let outcome = match command {
        Command::Show(options) => show::run(&options, &site()?, out),
        Command::Jobs(options) => tables::jobs(&options, &site()?, out),
        Command::Top(options) => tables::top(&options, &site()?, out),
        Command::Summary(options) => tables::summary(&options, &site()?, out),
        Command::Faults(options) => tables::faults(&options, &site()?, out),
        Command::Html(options) => html::run(options, &site()?, out),
        Command::Digest(options) => digest::run(&options, &site()?, out),
        Command::Bundle(options) => bundle::run(&options, &site()?, out),
        Command::Doctor(options) => doctor::run(&options, config, out),
        Command::Flush => flush::run(lines),
        Command::Selftest(options) => selftest::run(&options, lines),
        Command::Completions { shell } => manual::completions(shell, out),
        Command::SelftestLoad(options) => selftest::run_load(&options, lines),
        Command::LivePart { job } => live::print_part(job, lines),
        Command::DoctorProbe => doctor::probe(out),
        Command::ManPages { folder } => manual::man_pages(&folder),
    };
    let flushed = out.flush();
    outcome.and(flushed.map_err(Error::Io))
}
