//! What both readers of a listing hand on.

use gpuacct_record::{Booking, Job, Run};

pub const BUFFER_BYTES: usize = 256 << 10;

/// A row whose comment is not read yet. Reading it is most of the work, and several threads can
/// share that.
#[derive(Debug)]
pub struct Listed {
    pub(super) job: Job,
    pub(super) booking: Booking,
    pub(super) comment: String,
}

impl Listed {
    pub fn into_run(self) -> Run {
        Run::from_comment(self.job, self.booking, &self.comment)
    }
}

pub type Sink<'a> = &'a mut dyn FnMut(Listed);

/// Checking first is several times faster on the text that nearly every row is.
pub fn lossy(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}
