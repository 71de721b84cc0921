//! `cargo xtask bench`: what gpuacct costs a cluster, against what it would cost without.

mod commands;
mod median;
mod turnaround;
mod watcher;

use anyhow::Result;
use clap::Args;
use gpuacct_lab::layout::USUAL_RELEASE;

use crate::{prepare, shell};

#[derive(Args)]
pub struct Options {
    /// Run only these parts
    #[arg(value_parser = ["turnaround", "watcher", "simulated", "commands"])]
    parts: Vec<String>,
    /// How many jobs to time for each set-up
    #[arg(long, default_value_t = 45)]
    rounds: usize,
}

pub fn run(options: &Options) -> Result<()> {
    prepare::lab("bench", &[USUAL_RELEASE], &[&[("cc", "gcc")], &prepare::BROWSER[..]].concat())?;
    let wanted =
        |part: &str| options.parts.is_empty() || options.parts.iter().any(|wanted| wanted == part);
    println!(
        "\nSlurm {USUAL_RELEASE}, simulated GPUs, {} cores\n",
        std::thread::available_parallelism()?
    );
    println!("| Figure | Measured | Target |\n| --- | --- | --- |");
    let steady_job = wanted("watcher").then(watcher::start);
    if wanted("turnaround") {
        turnaround::run(options.rounds)?;
    }
    if wanted("simulated") {
        // These need no Slurm, and print their own rows.
        let benches = ["--bench", "thirty_days", "--bench", "ten_thousand_nodes"];
        let packages = ["--package", "gpuacct-gpu", "--package", "gpuacct-merge"];
        shell::run(
            shell::cargo().args(["bench", "--quiet", "--locked"]).args(packages).args(benches),
        )?;
    }
    steady_job.into_iter().for_each(watcher::measure);
    if wanted("commands") {
        commands::run()?;
    }
    Ok(())
}
