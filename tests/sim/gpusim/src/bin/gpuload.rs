//! The workload that the lab's jobs run.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gpusim::client::Client;
use gpusim::profile::Profile;
use gpusim::protocol::Request;

/// Keeps a simulated GPU so busy for so long.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Load {
    /// The GPU, as CUDA would number it
    #[arg(long, default_value_t = 0)]
    gpu: usize,
    /// Utilisation in per cent
    #[arg(long, default_value_t = 100)]
    util: u64,
    #[arg(long, default_value_t = 1.0)]
    secs: f64,
    #[arg(long, default_value_t = 100)]
    mib: u64,
    /// What the GPU does while it is busy
    #[arg(long, value_enum, default_value_t)]
    profile: Profile,
    /// Seconds to hold the GPU idle first
    #[arg(long, default_value_t = 0.0)]
    idle_before: f64,
    /// Seconds to hold it idle afterwards
    #[arg(long, default_value_t = 0.0)]
    idle_after: f64,
    /// Do it all in this many processes, one after the other
    #[arg(long, default_value_t = 1)]
    processes: u32,
    /// Do it all this many times in each process, opening the GPU anew
    #[arg(long, default_value_t = 1)]
    reopen: u32,
    /// Have the GPU's oldest process do the work, as an MPS server would
    #[arg(long)]
    mps_client: bool,
}

fn main() -> Result<()> {
    let load = Load::parse();
    if load.processes == 1 {
        return (0..load.reopen).try_for_each(|_| run(&load));
    }
    let mut child = Command::new(std::env::current_exe()?);
    child.args(std::env::args().skip(1)).arg("--processes=1");
    for _ in 0..load.processes {
        ensure!(child.status()?.success(), "a child failed");
    }
    Ok(())
}

fn run(load: &Load) -> Result<()> {
    let mut driver = Client::connect().context("no simulated driver")?;
    let unit = driver.cuda_device(load.gpu).context("no such GPU is visible")?;
    driver.attach(unit, load.mps_client)?;
    driver.ask(&Request::Allocate { bytes: load.mib << 20 })?;
    sleep(Duration::from_secs_f64(load.idle_before));
    // The driver ends the work on time, however late this process wakes.
    driver.ask(&Request::Run {
        profile: load.profile,
        pct: load.util,
        us: (load.secs * 1e6) as i64,
    })?;
    sleep(Duration::from_secs_f64(load.secs + load.idle_after));
    Ok(())
}
