//! Why a row or a saved dump can't be read. Each message says how to mend it.

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("found no header with JobID; save it with `sacct -P`, and without -n")]
    NoHeader,
    #[error("its lines end in CR alone; save it as plain CSV or text")]
    BareCarriageReturns,
    #[error("the column AdminComment, which holds the records, is missing; add it to sacct's -o")]
    NoAdminComment,
    #[error("{option} needs the column {column}; add it to sacct's -o")]
    NeedsColumn { option: &'static str, column: &'static str },
    #[error("{0:?} is not a time; write 2026-03-14, 2026-03-14T09:30 or now-7days")]
    NotATime(String),
    #[error("{0:?} is not a job's state, such as CD, FAILED or TIMEOUT")]
    NotAState(String),
    #[error("{column} is {value:?}, which is not {form}")]
    BadField { column: String, value: String, form: &'static str },
    #[error("it has {found} fields, and the header {wanted}")]
    FieldCount { found: usize, wanted: usize },
    #[error("line {number}: {cause}; mend or remove the line, or save sacct's output anew")]
    InLine { number: usize, cause: Box<Problem> },
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Dump(problem.to_string())
    }
}
