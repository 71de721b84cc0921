//! Use of a GPU whose driver names no process, as in a container.
//!
//! A GPU that scrubs its memory is busy with no process too. But scrubbing takes no memory, and a
//! program does. So the memory in use tells whether a program is there.

use gpuacct_record::units::MIB;
use serde::{Deserialize, Serialize};

use crate::Sample;
use crate::coverage::{Span, length_us};

/// A GPU with no process has less in use than this, with what the driver reserves.
pub const EMPTY_BYTES: u64 = 1024 * MIB;
/// A rise of the memory in use by this much is a program's doing. The smallest contexts take more.
pub const PROGRAM_BYTES: u64 = 64 * MIB;

/// This is part of the checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unnamed {
    /// The driver has named a process on this GPU, so it hides none of the job's.
    pub driver_names_some: bool,
    /// What an unnamed program of the job held at the last reading.
    pub bytes: Option<u64>,
    /// Whether there was one at the reading before.
    pub was_there: bool,
    /// The GPU read 0 % before the job could run.
    pub began_idle: bool,
    /// Its use while accounting may yet name it.
    pub uncounted: Option<Uncounted>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Uncounted {
    pub span: Span,
    pub busy_us: u64,
    pub peak_bytes: u64,
}

impl Unnamed {
    /// `bytes` is what the job holds, if it is there and has no name.
    pub fn note(&mut self, bytes: Option<u64>) {
        self.was_there = std::mem::replace(&mut self.bytes, bytes).is_some();
        self.uncounted.take_if(|_| self.driver_names_some);
    }

    /// Keeps a sample aside until it is clear that accounting won't count it.
    pub fn put_aside(&mut self, sample: &Sample, span: Span) {
        let Some(bytes) = self.bytes else { return };
        let so_far = self.uncounted.get_or_insert(Uncounted { span, busy_us: 0, peak_bytes: 0 });
        so_far.span.1 = span.1;
        so_far.busy_us += length_us(span) * sample.util_pct.unwrap_or(0) / 100;
        so_far.peak_bytes = so_far.peak_bytes.max(bytes);
    }
}
