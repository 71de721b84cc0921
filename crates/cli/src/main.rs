//! The `gpuacct` command. Each subcommand has a file.
#![forbid(unsafe_code)]

mod arguments;
mod bundle;
mod check;
mod clusters;
mod command_ending;
mod cutting;
mod demand;
mod digest;
mod doctor;
mod error;
mod faults;
mod filter;
mod flush;
mod framing;
mod html;
mod job_mail;
mod jobs;
mod keys;
mod known_load;
mod last_line;
mod live;
mod manual;
mod mig;
mod models;
mod noted;
mod now;
mod origin;
mod output;
mod overlap;
mod policy;
mod priority;
mod relay;
mod replay;
mod run;
mod running;
mod runs;
mod selection;
mod selftest;
mod show;
mod site;
mod snooze;
mod statement;
mod step;
mod summary;
mod tables;
mod this_node;
mod top;
mod traces;
mod waiting;
mod why;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command};
use self::error::{Error, say};
use self::site::Site;

fn main() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    // The exit status of these commands is their result, so a closed pipe must not turn it into
    // success.
    let is_a_check = matches!(
        command,
        Command::Doctor(_) | Command::Flush(_) | Command::Selftest(_) | Command::Replay(_)
    );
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
        Command::Run(options) => run::run(&options, config),
        Command::Jobs(options) => jobs::run(&options, &site()?, out),
        Command::Top(options) => top::run(&options, &site()?, out),
        Command::Now(options) => now::run(&options, site()?, out),
        Command::Snooze(options) => snooze::run(&options, &site()?, out),
        Command::Why(options) => why::run(&options, &site()?, out),
        Command::Summary(options) => summary::run(&options, &site()?, out),
        Command::Statement(options) => statement::run(&options, &site()?, out),
        Command::Demand(options) => demand::run(&options, &site()?, out),
        Command::Runs(options) => runs::run(options, &site()?, out),
        Command::Mig(options) => mig::run(&options, &site()?, out),
        Command::Faults(options) => faults::run(&options, &site()?, out),
        Command::Html(options) => html::run(&options, &site()?, out),
        Command::Digest(options) => digest::run(&options, &site()?, out),
        Command::Policy(options) => policy::run(&options, &site()?, out),
        Command::Priority(options) => priority::run(&options, &site()?, out),
        Command::Relay => relay::run(),
        Command::Bundle(options) => bundle::run(&options, &site()?, out),
        Command::Doctor(options) => doctor::run(&options, config, out),
        Command::Check(options) => check::run(&options, lines),
        Command::Flush(options) => flush::run(&options, lines),
        Command::Selftest(options) => selftest::run(&options, &site()?.config, lines),
        Command::Replay(options) => replay::run(&options, site()?, out),
        Command::Completions { shell } => manual::completions(shell, out),
        Command::SelftestLoad(options) => selftest::run_load(&options, lines),
        Command::RunMeter { order } => run::measuring::run(&order),
        Command::RunWitness => run::witness_until_input_ends(),
        Command::LivePart { job } => live::print_part(job, lines),
        Command::WhyPart { all, job } => why::print_part(job, all, lines),
        Command::JobMail(options) => job_mail::run(&options),
        Command::CheckProbe => check::probe(out),
        Command::LastLine { job } => last_line::run(job, &site()?, out),
        Command::DoctorProbe => doctor::probe(out),
        Command::ManPages { folder } => manual::man_pages(&folder),
    };
    let flushed = out.flush();
    outcome.and(flushed.map_err(Error::Io))
}
