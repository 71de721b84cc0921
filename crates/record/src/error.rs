//! Why a record can't be read from a comment or written into one.

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum Error {
    #[error("the comment has {0} bytes, and Slurm's column holds 65535")]
    CommentTooLong(usize),
    #[error("the comment holds a gpuacct record that can't be read: {0}")]
    Unreadable(String),
}
