//! Finds out for how long a suspended job ran in each month, so that each month's sums are exact.

use std::collections::BTreeMap;

use gpuacct_record::{Job, Period};
use gpuacct_slurm::listing;
use gpuacct_views::calendar::{self, Dates};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::site::Site;
use crate::store::stored::Stored;

const ASKED_AT_ONCE: usize = 1000;

/// Gives the first day of each month of a job that was suspended, and else none.
pub fn months_of(job: &Job, zone: &TimeZone) -> Vec<Date> {
    let span = job.start.zip(job.end).map(|(start, end)| Period { start, end });
    let span = span.filter(|span| job.elapsed_secs.is_some_and(|secs| secs < span.secs()));
    span.map(|span| calendar::months_in(span, zone)).unwrap_or_default()
}

pub fn ask_for_months(site: &Site, jobs: &mut [Stored]) -> Result<(), gpuacct_slurm::Error> {
    for jobs in jobs.chunks_mut(ASKED_AT_ONCE) {
        let mut by_month = BTreeMap::<_, Vec<_>>::new();
        for (place, stored) in jobs.iter().enumerate() {
            months_of(&stored.job, &site.zone)
                .into_iter()
                .for_each(|month| by_month.entry(month).or_default().push(place));
        }
        for (month, places) in by_month {
            let (rows, period) = (
                Vec::from_iter(places.iter().map(|&place| &jobs[place].job)),
                Dates::month_of(month).period(&site.zone),
            );
            let secs = listing::ran_secs_in(
                site.slurm("sacct"),
                &rows,
                period,
                site.config().deadlines.listing,
            )?;
            places
                .into_iter()
                .zip(secs)
                .for_each(|(place, secs)| jobs[place].ran_by_month.push(secs));
        }
    }
    Ok(())
}
