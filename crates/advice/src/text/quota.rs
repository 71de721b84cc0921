//! What the report is told of the user's file quotas.

/// The user's files on one file system.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub file_system: String,
    /// The usage, or why it is unknown.
    pub usage: Result<FileUsage, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileUsage {
    pub files: u64,
    /// This is `None` when there is no limit.
    pub limit: Option<u64>,
}
