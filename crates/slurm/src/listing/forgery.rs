//! Tells a well-formed row that a job's name forged. sacct prints the rest of the forger's row at the
//! end of the forged one, so the forger's record turns up in a row that it doesn't belong to.

use std::collections::VecDeque;

use gpuacct_record::comment;

use super::listed::{Kind, Listed, is_like_a_record};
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
    last_job: Option<(usize, String)>,
    suspects: VecDeque<Suspect>,
}

impl Forgeries {
    pub fn check(&mut self, Row { number, listed, .. }: &Row) -> Result<(), Problem> {
        let forger = match listed.kind {
            Kind::Step => self.forger_of_step(listed),
            Kind::Job | Kind::BeforeResize => self.forger_of_job(*number, listed),
        };
        forger.map_or(Ok(()), |forger| Err(Flaw::RecordOf(forger).in_line(*number)))
    }

    /// sacct gives a step no AdminComment, though a spreadsheet may fill in that of its job.
    fn forger_of_step(&self, step: &Listed) -> Option<usize> {
        let (number, comment) = self.last_job.as_ref()?;
        (is_like_a_record(&step.comment) && step.comment != *comment).then_some(*number)
    }

    fn forger_of_job(&mut self, number: usize, row: &Listed) -> Option<usize> {
        let last_job = self.last_job.get_or_insert_default();
        last_job.0 = number;
        last_job.1.clone_from(&row.comment);
        let own = row.job.start.zip(row.job.end);
        if row.comment.starts_with("JS1:") || row.comment.contains("\"gpuacct\"") {
            let forger = own.and_then(|own| self.owner_of_record(row, own));
            self.suspects.clear();
            return forger;
        }
        if let Some(span) = own.filter(|_| row.booking.gpus != Some(0)) {
            self.suspects.truncate(ROWS_IN_A_NAME);
            self.suspects.push_front(Suspect { number, user: row.job.user.clone(), span });
        }
        None
    }

    fn owner_of_record(&self, row: &Listed, own: (i64, i64)) -> Option<usize> {
        let mut others = self.suspects.iter().filter(|other| other.user != row.job.user).peekable();
        // Reading a record is slow, and most rows have no suspect above them.
        others.peek()?;
        let details = comment::read(&row.comment).ok()??.gpuacct;
        let (start, end) = details.start.zip(details.end)?;
        // A wrong time zone moves the start, and leaves the length as it is.
        let lengths_differ = own.1.abs_diff(own.0).abs_diff(end.abs_diff(start)) > FAR_SECS;
        let is_foreign = lengths_differ && own.0.abs_diff(start) > FAR_SECS;
        let is_near =
            |(from, to): (i64, i64)| from.abs_diff(start).max(to.abs_diff(end)) <= NEAR_SECS;
        others.find(|other| is_foreign && is_near(other.span)).map(|other| other.number)
    }
}
