//! Lists what this node can tell of a job besides its GPUs.

use std::sync::mpsc;
use std::thread;

use super::checks::Checks;
use super::host::{ANSWER_LIMIT, Host};

pub fn check(host: &Host, checks: &mut Checks) {
    let ((sender, answer), settings) = (mpsc::channel(), host.config.host.clone());
    thread::spawn(move || sender.send(gpuacct_host::survey(&settings)));
    match answer.recv_timeout(ANSWER_LIMIT) {
        Ok(found) => checks.pass("host sources", found.join("; ")),
        Err(_) => checks.warn(
            "host sources",
            format!(
                "one of them gave no answer in {} s, so its figures will be unknown",
                ANSWER_LIMIT.as_secs()
            ),
            "look for a file system, network adapter or BMC that hangs, or name it in host.off",
        ),
    }
}
