//! A job's sums, cut into the days on which it ran, for a store that keeps sums by day.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::Judged;
use crate::calendar::Unit;
use crate::groups::{self, By};
use crate::totals::Totals;

pub struct Days<'a> {
    job: &'a Judged,
    shares: Vec<(Date, f64)>,
}

impl<'a> Days<'a> {
    pub fn of(job: &'a Judged, zone: &TimeZone) -> Self {
        Self { job, shares: job.shares_by(Unit::Day, zone).unwrap_or_default() }
    }

    /// Passes on the job's sums for each of its groups and days. It counts as a job only on its last
    /// day, so that days can be added up. A month is no key here.
    pub fn share_out(&self, keys: &[By], mut add: impl FnMut(&[String], Date, &Totals)) {
        groups::share_out(self.job, keys, &TimeZone::UTC, |names, totals| {
            for (nth, &(day, share)) in (1..).zip(&self.shares) {
                let mut part = totals.scaled(share);
                if nth < self.shares.len() {
                    (part.jobs, part.measured_jobs) = (0, 0);
                }
                add(&names, day, &part);
            }
        });
    }
}
