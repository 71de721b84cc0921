//! What can go wrong with a file or a child process.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{program}: {source}")]
    Run { program: String, source: io::Error },
    #[error("{program} did not finish in {:.1} s", limit.as_secs_f32())]
    TimedOut { program: String, limit: Duration },
    /// `message` is the last line of the program's standard error, or else its exit status.
    #[error("{program} failed: {message}")]
    Failed { program: String, message: String },
}

/// Names the file that an error is about. Pass the result to `map_err`.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    move |source| Error::File { path, source }
}
