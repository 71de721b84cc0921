//! A job's sums, cut into the days on which it ran, for a store that keeps sums by day.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::Judged;
use crate::calendar::Unit;
use crate::groups::{self, By};
use crate::totals::Totals;

pub struct Days<'a> {
    job: &'a Judged,
    whole: Totals,
    shares: Vec<(Date, f64)>,
}

impl<'a> Days<'a> {
    /// `whole` has the sums of the whole job.
    pub fn of(job: &'a Judged, whole: Totals, zone: &TimeZone) -> Self {
        Self { job, whole, shares: job.shares_by(Unit::Day, zone).unwrap_or_default() }
    }

    /// Passes on the job's sums for each of its groups and days. It counts as a job only on its last
    /// day, so that days can be added up. A month is no key here.
    pub fn share_out(&self, keys: &[By], mut add: impl FnMut(&[String], Date, &Totals)) {
        let all = self.job.share();
        groups::share_out(self.job, &self.whole, keys, &TimeZone::UTC, |names, totals| {
            for (nth, &(day, share)) in (1..).zip(&self.shares) {
                let mut part = totals.scaled(share / all);
                if nth < self.shares.len() {
                    part.count_no_job();
                }
                add(&names, day, &part);
            }
        });
    }
}
