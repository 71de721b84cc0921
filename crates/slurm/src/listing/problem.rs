//! Why a row or a saved dump can't be read. Each message says how to mend it.

use super::limits::{MAX_COLUMNS, MAX_LINES_OF_A_ROW, MAX_ROW_BYTES, MAX_STRAY_DELIMITERS};
use crate::Error;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(
        "found no header with JobID; save it with `sacct -P`, without -n, and unpack it if it is compressed"
    )]
    NoHeader,
    #[error("it is JSON; save the jobs with `sacct -P`, and without --json")]
    Json,
    #[error("it is JSON of over {} MiB, which is too long for `gpuacct run`'s records", MAX_ROW_BYTES >> 20)]
    LongJson,
    #[error("it is not a whole record of `gpuacct run --json`: {0}")]
    BadJson(String),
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
    #[error("line {number}: {flaw}; {}", flaw.cure())]
    InLine { number: usize, flaw: Flaw },
}

/// What is wrong with one row.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("{column} is {value:?}, which is not {form}")]
    BadField { column: String, value: String, form: &'static str },
    #[error("{column} is {value:?}, which is not a time such as 2026-03-14T09:30:00")]
    BadTime { column: String, value: String },
    #[error("it has {found} fields, and the header {wanted}")]
    FieldCount { found: usize, wanted: usize },
    #[error("the delimiter {0:?} also stands inside its fields, which have no quotes")]
    DelimiterInValues(String),
    #[error("a text holds the delimiter, and the row can be read in two ways")]
    TwoReadings,
    #[error("this header has other columns or another delimiter than the first")]
    OtherHeader,
    #[error("it lies inside the row of line {0}; a job's name forged it, or that row is cut short")]
    InsideRow(usize),
    #[error("it has the record of the job in line {0}, whose name seems to have forged it")]
    RecordOf(usize),
    #[error("it goes on to a second record, so a job's name seems to have forged it")]
    SecondRecord,
    #[error("a row above gives this run to another user; one is forged, or from another cluster")]
    OtherOwner,
    #[error("the row is longer than {} MiB", MAX_ROW_BYTES >> 20)]
    TooLong,
    #[error("{0}, and no row ends within {MAX_LINES_OF_A_ROW} lines")]
    TooManyLines(Box<Flaw>),
    #[error("the row has more than {MAX_STRAY_DELIMITERS} stray delimiters")]
    TooManyDelimiters,
    #[error("the header has more than {MAX_COLUMNS} columns")]
    TooManyColumns,
}

impl Flaw {
    pub fn in_line(self, number: usize) -> Problem {
        Problem::InLine { number, flaw: self }
    }

    fn cure(&self) -> &'static str {
        match self {
            Self::BadTime { .. } => {
                "save sacct's output with SLURM_TIME_FORMAT=standard, and keep its times as they are"
            }
            Self::DelimiterInValues(_) => "save it with `sacct -P`, and without --delimiter",
            Self::OtherHeader => "save all parts with the same -o, or read each by itself",
            Self::TwoReadings | Self::InsideRow(_) | Self::RecordOf(_) | Self::SecondRecord => {
                "save sacct's output without JobName and other text that users write"
            }
            Self::OtherOwner => "save sacct's output with Cluster, and without JobName",
            Self::TooManyColumns => "name fewer in sacct's -o",
            Self::TooManyLines(flaw) => flaw.cure(),
            Self::BadField { .. }
            | Self::FieldCount { .. }
            | Self::TooLong
            | Self::TooManyDelimiters => "mend or remove the line, or save sacct's output anew",
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Dump(problem.to_string())
    }
}
