//! Tells staff and the relays of the node's failed GPUs, in a process that a health check need not
//! wait for.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use gpuacct_config::Site;
use gpuacct_delivery::helper::Helper;

use crate::task::Task;

pub fn start_if_due(site: &Site) -> io::Result<()> {
    if gpuacct_failures::is_news_owed(site) {
        let mut command = Helper::in_libexec()?.command(Task::Announce);
        // slurmd kills a health check's process group, and waits for its pipes to close.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn()?;
    }
    Ok(())
}

pub(crate) fn run() {
    gpuacct_os::sys::detach();
    gpuacct_failures::tell(&Site::load(), &Helper::this_program());
}
