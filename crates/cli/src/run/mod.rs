//! `gpuacct run`: one command's report, with no Slurm, root or install.
//!
//! This process only stands between the command and its caller. A child calls the driver, so a
//! driver that hangs or crashes can't harm the command.

mod link;
pub mod measuring;
mod ownership;
mod place;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use clap::Args;
use gpuacct_advice::{Extras, Report};
use gpuacct_os::clock::Clock;
use gpuacct_os::wrapped::{self, Blocked};
use gpuacct_slurm::listing::saved_run;

use self::link::{Heard, Link};
use self::ownership::Mark;
use self::place::Place;
use crate::command_ending::CommandEnding;
use crate::error::{Error, at, say};
use crate::site::Site;
use crate::traces::{self, TraceOptions};

/// These exit statuses are those of `env` and `timeout`.
const NOT_STARTED: i32 = 125;
const NOT_RUNNABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

#[derive(Args)]
pub struct Options {
    /// Save the record in this file, which `show --from` and `html --from` read
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    trace: TraceOptions,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(options: &Options, config: Option<&Path>) -> ! {
    match Site::load(config).and_then(|site| measure(options, &site)) {
        Ok(status) => wrapped::exit_as(status),
        Err(error) => {
            say(&error);
            std::process::exit(match error {
                Error::CommandNotRun { source, .. } if source.kind() == ErrorKind::NotFound => {
                    NOT_FOUND
                }
                Error::CommandNotRun { .. } => NOT_RUNNABLE,
                _ => NOT_STARTED,
            })
        }
    }
}

/// Once the command has run, nothing may take the place of its status.
fn measure(options: &Options, site: &Site) -> Result<ExitStatus, Error> {
    if options.json.is_some() && options.json.as_deref() == options.trace.path() {
        return Err(Error::OneFileForBoth);
    }
    // A file that can't be written must be told of now, and not after hours of work.
    let create = |path: &PathBuf| File::create(path).map_err(at(path));
    let json = options.json.as_ref().map(create).transpose()?;
    let (clock, mark, place) = (Clock::start(), Mark::new(), Place::of_this_process());
    let link = Link::start(clock, &mark, &place, &site.config, options.trace.create()?);

    let (program, arguments) = options.command.split_first().expect("clap requires it");
    let mut command = Command::new(program);
    mark.put_on(command.args(arguments));
    let (blocked, began) = (Blocked::all(), clock.now());
    let outcome = blocked.run(command, witness);
    let span_ms = (began.ms(), clock.now().ms());
    let Heard { meter, cut_short, mut trace } = link.finish();
    let status = outcome.as_ref().ok().map(|&(_, status)| status);
    let ending = CommandEnding::new(span_ms, status, cut_short, &site.config.advice);

    if let Some(mut trace) = trace.take() {
        trace.writer.end(&traces::Ending::Command(ending.clone()));
        trace.finish().unwrap_or_else(say);
    }
    let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned();
    let (pid, status) =
        outcome.map_err(|source| Error::CommandNotRun { name: name.clone(), source })?;
    let run = ending.run(place.job(pid, name), &place.node, meter.as_ref());
    if let Some((path, mut file)) = options.json.as_ref().zip(json) {
        file.write_all(saved_run::to_json(&run).as_bytes()).map_err(at(path)).unwrap_or_else(say);
    }
    wrapped::discard_signals();
    drop(blocked);
    // Without a GPU to measure, all has been said at the start.
    if meter.is_some_and(|meter| meter.uuids().next().is_some()) {
        let report = Report { run: &run, config: &site.config, zone: &site.zone };
        let _ = io::stderr().write_all(format!("\n{}", report.text(&Extras::default())).as_bytes());
    }
    Ok(status)
}

/// Its name lacks ours, so that `pkill gpuacct` counts as a signal for this process alone.
fn witness() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("signal-witness").arg("run-witness");
    command
}

pub fn witness_until_input_ends() -> Result<(), Error> {
    Ok(io::copy(&mut io::stdin(), &mut io::sink()).map(drop)?)
}
