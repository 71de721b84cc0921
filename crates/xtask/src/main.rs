//! `cargo xtask`. Each subcommand has a file.
#![forbid(unsafe_code)]

mod apt;
mod bench;
mod build;
mod conda;
mod demo;
mod demo_portal;
mod demo_proxy;
mod drivers;
mod install;
mod package;
mod prepare;
mod shell;
mod test;
mod toolchain;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a few jobs on a private four-node Slurm with simulated GPUs (needs root)
    Demo {
        /// Open the portal on it instead, with a made-up month of history
        #[arg(long)]
        serve: bool,
    },
    /// Run the usual tests, or with --full every one (needs root)
    Test(test::Options),
    /// Measure what gpuacct costs a cluster (needs root)
    Bench(bench::Options),
    /// Build gpuacct and lay out its files
    Install(install::Options),
    /// Build .deb and .rpm packages into target/packages
    Package(package::Options),
}

fn main() -> ExitCode {
    // Users must be able to enter what root lays out, whatever root's own mask is.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let outcome = match Task::parse() {
        Task::Demo { serve: false } => demo::run(),
        Task::Demo { serve: true } => demo_portal::run(),
        Task::Test(options) => test::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Install(options) => install::run(&options),
        Task::Package(options) => package::run(&options),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
