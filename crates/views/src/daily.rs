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

    /// Gives each month the share of the job that it had, by the seconds that the job ran in each.
    pub fn weighed(mut self, secs_by_month: &[Option<u64>]) -> Self {
        let (all, mut months) = (
            self.job.share(),
            self.shares.chunk_by_mut(|a, b| a.0.month() == b.0.month()).collect::<Vec<_>>(),
        );
        let secs: Vec<_> = secs_by_month.iter().flatten().map(|&secs| secs as f64).collect();
        let all_secs: f64 = secs.iter().sum();
        if secs.len() == months.len() && all_secs > 0.0 {
            for (days, secs) in months.iter_mut().zip(secs) {
                let even: f64 = days.iter().map(|(_, share)| share).sum();
                days.iter_mut().for_each(|(_, share)| *share *= all * secs / all_secs / even);
            }
        }
        self
    }

    /// Passes on the job's sums for each of its groups and days. It counts as a job only on its last
    /// day, so that days can be added up, and on the others as going on. A month is no key here.
    pub fn share_out(&self, keys: &[By], mut add: impl FnMut(&[String], Date, &Totals)) {
        let all = self.job.share();
        groups::share_out(self.job, &self.whole, keys, &TimeZone::UTC, |names, totals| {
            for (nth, &(day, share)) in (1..).zip(&self.shares) {
                let mut part = totals.scaled(share / all);
                if nth < self.shares.len() {
                    part.mark_as_going_on();
                }
                add(&names, day, &part);
            }
        });
    }
}
