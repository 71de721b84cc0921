//! What both readers of a listing hand on.

use gpuacct_record::{Job, State};

pub const BUFFER_BYTES: usize = 256 << 10;

/// A step's row has nothing but its comment.
pub fn is_step(row: &Job) -> bool {
    row.printed_id.is_none()
}

/// A resized job's earlier rows are not handed on, since its last row has the whole record.
pub fn is_wanted(row: &Job) -> bool {
    !is_step(row) && !row.is(State::Resizing)
}

pub fn differ_only_in_name(one: &Job, other: &Job) -> bool {
    Job { name: other.name.clone(), ..one.clone() } == *other
}

pub fn is_like_a_record(comment: &str) -> bool {
    let is_whole =
        (comment.starts_with('{') && comment.ends_with('}')) || comment.starts_with("JS1:");
    is_whole && !comment.contains('\n')
}

/// It gets each row with its comment unread. Reading that is most of the work, and several threads
/// can share it.
pub type Sink<'a> = &'a mut dyn FnMut(Job);

/// Checking first is several times faster on the text that nearly every row is.
pub fn lossy(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}
