//! `gpuacct flush`

use std::io::Write;

use crate::error::Error;

pub fn run(out: &mut impl Write) -> Result<(), Error> {
    if !nix::unistd::geteuid().is_root() {
        return Err(Error::SpoolNeedsRoot);
    }
    let mut delivered = 0;
    let left = gpuacct_node::delivery::flush(|path, outcome| {
        // A closed pipe must not stop the delivery.
        let _ = match outcome {
            Ok(pending) => {
                delivered += 1;
                writeln!(out, "job {}: delivered", pending.attempt.job)
            }
            Err(error) => writeln!(out, "{}: not delivered: {error}", path.display()),
        };
    })?;
    writeln!(out, "{delivered} delivered, {left} waiting")?;
    match left {
        0 => Ok(()),
        _ => Err(Error::RecordsWait),
    }
}
