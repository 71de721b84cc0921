//! `gpuacct flush`

use std::io::Write;

use clap::Args;
use serde_json::json;

use crate::error::Error;
use crate::output;

#[derive(Args)]
pub struct Options {
    /// Print JSON, with the counts and what became of each record that was tried
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<(), Error> {
    if !nix::unistd::geteuid().is_root() {
        return Err(Error::SpoolNeedsRoot);
    }
    let (mut delivered, mut records) = (0, Vec::new());
    let left = gpuacct_node::flush::flush(|path, outcome| {
        delivered += u64::from(outcome.is_ok());
        if options.json {
            return records.push(json!({
                "file": path.to_string_lossy(),
                "job": outcome.as_ref().ok().map(|pending| pending.attempt.job.to_string()),
                "delivered": outcome.is_ok(),
                "error": outcome.as_ref().err().map(ToString::to_string),
            }));
        }
        // A closed pipe must not stop the delivery.
        let _ = match outcome {
            Ok(pending) => writeln!(out, "job {}: delivered", pending.attempt.job),
            Err(error) => writeln!(out, "{}: not delivered: {error}", path.display()),
        };
    })?;
    if options.json {
        output::json(&json!({"delivered": delivered, "waiting": left, "records": records}), out)?;
    } else {
        writeln!(out, "{delivered} delivered, {left} waiting")?;
    }
    match left {
        0 => Ok(()),
        _ => Err(Error::RecordsWait),
    }
}
