//! Tells a well-formed row that a job's name forged. sacct prints the rest of the forger's row at the
//! end of the forged one, so the forger's record turns up in a row that it doesn't belong to.

use std::collections::VecDeque;

use gpuacct_record::{Job, comment};

use super::listed::{is_like_a_record, is_step};
use super::problem::{Flaw, Problem};
use super::rows::Row;

/// Slurm allows a name 1024 bytes, which hold about this many rows.
const ROWS_IN_A_NAME: usize = 16;
/// A record's times are those of the prolog and the epilog, which are this near to Slurm's.
const NEAR_SECS: u64 = 10;
/// A spreadsheet drops the seconds, so only times that are further apart than this disagree.
const FAR_SECS: u64 = 120;

/// A job with GPUs, whose row lacks our record.
struct Suspect {
    number: usize,
    user: String,
    span: (i64, i64),
}

#[derive(Default)]
pub struct Forgeries {
    /// The line and the comment of the last row that was no step's.
    last_job: Option<(usize, Vec<u8>)>,
    suspects: VecDeque<Suspect>,
}

impl Forgeries {
    pub fn check(&mut self, Row { number, listed, .. }: &Row) -> Result<(), Problem> {
        let forger = if is_step(listed) {
            self.forger_of_step(listed)
        } else {
            self.forger_of_job(*number, listed)
        };
        forger.map_or(Ok(()), |forger| Err(Flaw::RecordOf(forger).in_line(*number)))
    }

    /// sacct gives a step no AdminComment, though a spreadsheet may fill in that of its job.
    fn forger_of_step(&self, step: &Job) -> Option<usize> {
        let (number, comment) = self.last_job.as_ref()?;
        (is_like_a_record(&step.admin_text()) && step.admin_comment != *comment).then_some(*number)
    }

    fn forger_of_job(&mut self, number: usize, row: &Job) -> Option<usize> {
        let last_job = self.last_job.get_or_insert_default();
        last_job.0 = number;
        last_job.1.clone_from(&row.admin_comment);
        let own = row.start.zip(row.end);
        let comment = row.admin_text();
        if comment.starts_with("JS1:") || comment.contains("\"gpuacct\"") {
            let forger = own.and_then(|own| self.owner_of_record(row, own));
            self.suspects.clear();
            return forger;
        }
        if let Some(span) = own.filter(|_| row.gpus != Some(0)) {
            self.suspects.truncate(ROWS_IN_A_NAME);
            self.suspects.push_front(Suspect { number, user: row.user.clone(), span });
        }
        None
    }

    fn owner_of_record(&self, row: &Job, own: (i64, i64)) -> Option<usize> {
        let mut others = self.suspects.iter().filter(|other| other.user != row.user).peekable();
        // Reading a record is slow, and most rows have no suspect above them.
        others.peek()?;
        let details = comment::read(&row.admin_text()).ok()??.gpuacct;
        let (start, end) = details.start.zip(details.end)?;
        // A wrong time zone moves the start, and leaves the length as it is.
        let lengths_differ = own.1.abs_diff(own.0).abs_diff(end.abs_diff(start)) > FAR_SECS;
        let is_foreign = lengths_differ && own.0.abs_diff(start) > FAR_SECS;
        let is_near =
            |(from, to): (i64, i64)| from.abs_diff(start).max(to.abs_diff(end)) <= NEAR_SECS;
        others.find(|other| is_foreign && is_near(other.span)).map(|other| other.number)
    }
}
