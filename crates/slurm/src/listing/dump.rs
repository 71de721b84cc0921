//! Reads sacct's saved output or `gpuacct run`'s records, which may be several files joined.

use std::io::Read;

use gpuacct_record::Job;
use gpuacct_record::units::combine;
use jiff::Zoned;

use super::attempts::Attempts;
use super::forgery::Forgeries;
use super::header::{self, Beginning};
use super::lines::Lines;
use super::listed::Sink;
use super::query::Query;
use super::rows::{Row, Rows};
use super::saved_run;
use crate::Error;

/// Times that name no zone are taken to be in that of `now`. Each attempt is passed on once, and
/// those that have not ended come last.
///
/// It gives the earliest end among all the dump's jobs. sacct lists the jobs that ended after its
/// `-S`, so the dump reaches back at least that far.
pub fn read_dump(
    input: impl Read,
    query: &Query,
    now: &Zoned,
    each: Sink,
) -> Result<Option<i64>, Error> {
    let mut lines = Lines::new(input);
    let layout = match header::find(&mut lines, now.time_zone())? {
        Beginning::Header(layout) => layout,
        Beginning::Json(text) => {
            // Whoever is given such a file wants to see it, whoever ran the command.
            let users = if query.users_are_assumed { Vec::new() } else { query.users.clone() };
            let query = Query { users, ..query.clone() };
            let jobs = saved_run::read(text, &mut lines)?;
            let first_end = jobs.iter().filter_map(|job| job.end).min();
            jobs.into_iter().filter(query.test(now)?).for_each(each);
            return Ok(first_end);
        }
    };
    let sieve = query.sieve(&layout.columns, now)?;
    let mut first_end = None;
    let mut pass_on = |row: Job| {
        first_end = combine(first_end, row.end, i64::min);
        if sieve(&row) {
            each(row);
        }
    };
    let (mut forgeries, mut attempts) = (Forgeries::default(), Attempts::new(&layout.columns));
    let mut take = |row: Row| -> Result<(), Error> {
        forgeries.check(&row)?;
        attempts.take(row)?.into_iter().for_each(&mut pass_on);
        Ok(())
    };
    let mut rows = Rows::new(&layout);
    while let Some(line) = lines.read()? {
        rows.take(line)?.map(&mut take).transpose()?;
    }
    rows.finish()?.map(take).transpose()?;
    attempts.finish().for_each(pass_on);
    Ok(first_end)
}
