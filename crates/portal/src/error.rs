//! Why the portal can't start, and why it refuses a request.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use gpuacct_os::log;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't open the index: {0}")]
    Pool(#[from] r2d2::Error),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Database(#[from] rusqlite::Error),
    #[error("can't listen on {0}: {1}")]
    Listen(String, std::io::Error),
    #[error(
        "with no log-in set up, the portal listens on loopback only, and not on {0}; set one up under [portal], or use 127.0.0.1"
    )]
    NotLoopback(SocketAddr),
    #[error("under [portal]: {0}")]
    Login(String),
    #[error("name a folder for the portal's files with --state")]
    NoFolder,
}

impl Error {
    pub fn at<E: Display>(path: &Path) -> impl FnOnce(E) -> Self {
        move |error| Self::File { path: path.to_owned(), cause: error.to_string() }
    }
}

/// The visitor gets the message.
#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn bad(message: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self(StatusCode::FORBIDDEN, message.to_string())
    }

    /// What is hidden from the visitor gets the same answer as what doesn't exist.
    pub fn no_such(thing: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("There is no such {thing} that you may see."))
    }

    /// The cause is for staff, so it goes to the log.
    pub fn failed(what: &str, cause: impl Display) -> Self {
        log::warn(format_args!("{what}: {cause}"));
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("{what}. The portal's log has the cause."))
    }
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error_code() == Some(rusqlite::ErrorCode::OperationInterrupted) {
            let advice = "That took too long. Choose a shorter period or more filters.";
            return Self(StatusCode::SERVICE_UNAVAILABLE, advice.to_owned());
        }
        Self::failed("The portal can't use its own files", error)
    }
}
