//! What both readers of a listing hand on.

use gpuacct_record::{Booking, Job, Run};

pub const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Job,
    Step,
    /// A resized job's earlier row. It is not handed on, since the last row has the whole record.
    BeforeResize,
}

/// A row whose comment is not read yet. Reading it is most of the work, and several threads can
/// share that.
#[derive(Debug)]
pub struct Listed {
    pub(super) kind: Kind,
    pub(super) job: Job,
    pub(super) booking: Booking,
    pub(super) qos: Option<String>,
    pub(super) comment: String,
}

impl Listed {
    pub fn qos(&self) -> Option<&str> {
        self.qos.as_deref()
    }

    pub fn into_run(self) -> Run {
        Run::from_comment(self.job, self.booking, &self.comment)
    }

    /// Gives Slurm's facts, the QOS and the unread comment.
    pub fn into_parts(self) -> (Job, Booking, Option<String>, String) {
        (self.job, self.booking, self.qos, self.comment)
    }

    pub(super) fn differs_only_in_name(&self, other: &Self) -> bool {
        let job = Job { name: other.job.name.clone(), ..self.job.clone() };
        (self.kind, &job, &self.booking, &self.qos, &self.comment)
            == (other.kind, &other.job, &other.booking, &other.qos, &other.comment)
    }
}

pub fn is_like_a_record(comment: &str) -> bool {
    let is_whole =
        (comment.starts_with('{') && comment.ends_with('}')) || comment.starts_with("JS1:");
    is_whole && !comment.contains('\n')
}

pub type Sink<'a> = &'a mut dyn FnMut(Listed);

/// Checking first is several times faster on the text that nearly every row is.
pub fn lossy(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}
