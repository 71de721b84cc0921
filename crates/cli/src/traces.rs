//! What `run` and `selftest` put into a trace, for `replay` to read.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::Args;
use gpuacct_gpu::trace::{MAX_KIB, Writer};
use serde::{Deserialize, Serialize};

use crate::command_ending::CommandEnding;
use crate::error::{Error, at, say};
use crate::known_load::KnownLoad;

#[derive(Args)]
pub struct TraceOptions {
    /// Save every answer of the driver in this file, for `gpuacct replay`
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Stop the trace at this size, counted before it is compressed
    #[arg(long, value_name = "KIB", requires = "trace", default_value_t = MAX_KIB, value_parser = clap::value_parser!(u64).range(1..=MAX_KIB))]
    trace_kib: u64,
}

/// How one measurement ended. Traces are kept as tests, so a field may be added but not changed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Command(CommandEnding),
    Load(KnownLoad),
    /// The self-test could not run its load.
    FailedTest,
}

pub struct Trace {
    path: PathBuf,
    kib: u64,
    pub writer: Writer<File>,
}

impl TraceOptions {
    pub fn path(&self) -> Option<&Path> {
        self.trace.as_deref()
    }

    pub fn create(&self) -> Result<Option<Trace>, Error> {
        let Some(path) = self.trace.clone() else { return Ok(None) };
        let file = File::create(&path).map_err(at(&path))?;
        Ok(Some(Trace { path, kib: self.trace_kib, writer: Writer::new(file, self.trace_kib) }))
    }
}

impl Trace {
    pub fn finish(mut self) -> Result<(), Error> {
        if self.writer.is_full() {
            let (path, kib) = (self.path.display(), self.kib);
            say(format_args!(
                "{path}: the trace stopped at its limit of {kib} KiB, and lacks the later readings"
            ));
        }
        self.writer.finish().map_err(at(&self.path))
    }
}
