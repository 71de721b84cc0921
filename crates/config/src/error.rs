//! What can be wrong with the file, or with one of its keys.

use std::path::PathBuf;
use std::{fmt, io};

/// A key that was ignored.
#[derive(Debug, PartialEq)]
pub struct BadKey {
    pub line: usize,
    pub key: String,
    pub cause: String,
}

impl fmt::Display for BadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: ignored `{}`: {}", self.line, self.key, self.cause)
    }
}

/// Nothing in the file can be trusted.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("line {line}: not valid TOML: {cause}")]
    Syntax { line: usize, cause: String },
    #[error("holds zero bytes, as UTF-16 does: save it as UTF-8")]
    NotText,
}

/// Why a key was ignored.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{}", .0.message())]
    WrongType(#[from] toml::de::Error),
    #[error("expected a whole number from {min} to {max}")]
    OutOfRange { min: u64, max: u64 },
    #[error("expected a number from 0 up, such as 0.25")]
    BadRate,
    #[error("expected a day such as 2026-01-01")]
    NotADay,
    #[error("expected an http or https address of up to 100 plain characters")]
    BadLink,
    #[error("{0:?} is not an absolute path")]
    RelativePath(PathBuf),
    #[error("the report has room for {0} file systems")]
    TooManyFileSystems(usize),
    #[error("there is no such key{0}")]
    NoSuchKey(Suggestion),
    #[error("there is no finding `{0}`{1}")]
    NoSuchFinding(String, Suggestion),
    #[error("the name must be 1 to {0} letters, digits, _ or -")]
    BadName(usize),
    #[error("there is a finding named `{0}` already")]
    NameTaken(String),
    #[error("there is room for {0} patterns")]
    TooManyPatterns(usize),
    #[error("a pattern needs named groups such as (?<iteration>\\d+), and the names are {0}")]
    BadGroups(String),
    #[error("bad regex: {0}")]
    BadRegex(#[from] regex_lite::Error),
    #[error("{0:?} is not one plain name")]
    NotOneName(String),
    #[error("there is room for {0} relay hosts")]
    TooManyRelays(usize),
    #[error("there is room for {0} rules")]
    TooManyRules(usize),
    #[error("a rule needs users, accounts, partitions or qos")]
    RuleForNobody,
    #[error(
        "cancel_secs needs a smaller warn_secs, here and in each rule, so that a job is warned first"
    )]
    NoNotice,
    #[error("expected one line")]
    NotOneLine,
    #[error("expected some text, in lines of up to {0} bytes with no control characters")]
    NotMailText(usize),
    #[error("there is no placeholder {{{0}}} here; choose from {1}")]
    NoSuchPlaceholder(String, String),
}

/// The known name that is nearest to a wrong one, if any is near.
#[derive(Debug)]
pub(crate) struct Suggestion(pub Option<String>);

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|name| write!(f, "; did you mean `{name}`?"))
    }
}
