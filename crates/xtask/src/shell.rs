//! Running other programs, and telling what is going on.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gpuacct_lab::layout;

/// Each step shows the time since the first, so that a log tells where the minutes went.
pub fn announce(step: &str) {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    let secs = FIRST.elapsed().as_secs();
    eprintln!("==> [{}:{:02}] {step}", secs / 60, secs % 60);
}

pub fn run(command: &mut Command) -> Result<()> {
    let status =
        command.status().with_context(|| format!("can't run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

/// Runs the command quietly, and returns what it prints.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output =
        command.output().with_context(|| format!("can't run {:?}", command.get_program()))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(layout::workspace());
    cargo
}

pub fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| Path::new(&folder).join(program).exists())
}

pub fn need_root(task: &str, why: &str) -> Result<()> {
    ensure!(
        nix::unistd::geteuid().is_root(),
        "`cargo xtask {task}` needs root, {why}.\nRun: sudo -E env \"PATH=$PATH:/usr/sbin\" cargo xtask {task}"
    );
    Ok(())
}
