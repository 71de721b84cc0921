//! Runs a node's simulated driver, or makes it misbehave.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Parser;
use gpusim::client::Client;
use gpusim::protocol::{Control, Reply, Request};

#[derive(Parser)]
enum Command {
    /// Serve the GPUs that a JSON file describes
    Serve { hardware: PathBuf },
    #[command(flatten)]
    Control(Control),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Serve { hardware } => {
            gpusim::server::serve(serde_json::from_slice(&std::fs::read(hardware)?)?)?
        }
        Command::Control(control) => match Client::connect()?.ask(&Request::Control(control))? {
            Reply::Status(status) => println!("{}", serde_json::to_string(&status)?),
            Reply::Error(code) => bail!("the driver refuses, with NVML's error {code}"),
            _ => {}
        },
    }
    Ok(())
}
