//! Reads the jobs that statements and their grants count.

use std::collections::BTreeSet;

use gpuacct_record::Period;
use gpuacct_slurm::accounts::AccountTree;
use gpuacct_slurm::listing::at_epoch;
use gpuacct_views::Judged;
use gpuacct_views::grants::{Grant, Spending};
use gpuacct_views::statement::Ledger;
use gpuacct_views::totals::Totals;

use crate::error::Error;
use crate::origin::Origin;
use crate::selection::{Reading, Selection};
use crate::site::Site;

/// A grant without a first day is counted from this long ago.
const LONGEST_GRANT_SECS: i64 = 3660 * 86_400;

/// Reads the period's jobs, and the earlier ones that the grants count. For a dump, it also gives
/// the earliest end among all its jobs.
pub fn read<'a>(
    period: Period,
    asked: &[String],
    grants: Vec<Grant>,
    tree: &'a AccountTree,
    origin: &Origin,
    site: &Site,
) -> Result<(Ledger, Spending<'a>, Option<i64>), Error> {
    let granted =
        Vec::from_iter(BTreeSet::from_iter(grants.iter().map(|grant| grant.account.clone())));
    let earliest =
        grants.iter().map(|grant| grant.period(&site.zone).start).min().unwrap_or(period.start);
    let earlier = Period {
        start: earliest.max(period.start - LONGEST_GRANT_SECS).min(period.start),
        end: period.start,
    };
    // A grant for all clusters is used up on those that the statement is not about too.
    let is_shared =
        |grant: &Grant| grant.cluster.is_none() && tree.clusters_of(&grant.account).count() > 1;
    let spans_clusters = grants.iter().any(is_shared);
    let (mut ledger, mut spending) =
        (Ledger::default(), Spending::new(grants, tree, period.end, &site.zone));
    let accounts = if asked.is_empty() { Vec::new() } else { [asked, &granted].concat() };
    let everywhere = Origin { clusters: vec!["all".to_owned()], ..origin.clone() };
    // A dump can be read only once, and sacct need not list other accounts' earlier jobs.
    let passes = match origin.from {
        Some(_) => vec![(origin, accounts, vec![earlier, period])],
        None if spans_clusters => vec![
            (&everywhere, granted, vec![Period { end: period.end, ..earlier }]),
            (origin, accounts, vec![period]),
        ],
        None if earlier.secs() == 0 => vec![(origin, accounts, vec![period])],
        None => vec![(origin, granted, vec![earlier]), (origin, accounts, vec![period])],
    };
    let (mut first_end, last) = (None, passes.len() - 1);
    for (nth, (origin, accounts, mut periods)) in passes.into_iter().enumerate() {
        let mut add = |job: &Judged| {
            let counted = Totals::billed(job).scaled(job.share());
            if nth < last || !spans_clusters {
                spending.add(job, &counted);
            }
            if nth == last && job.cut == Some(period) {
                ledger.add_job(job, &counted);
            }
        };
        periods.retain(|period| period.secs() > 0);
        let [start, end] =
            [periods[0].start, periods[periods.len() - 1].end].map(|time| Some(at_epoch(time)));
        let selection = Selection::of(origin, accounts, start, end);
        let mut cutters: Vec<_> =
            periods.iter().map(|&period| selection.cutter(site, period, true)).collect();
        let reading = Reading { is_everyones: true, is_for_sums: true, ..Reading::default() };
        first_end = selection.each_whole(site, reading, |mut job| {
            cutters.iter_mut().for_each(|cutter| cutter.offer(&mut job, &mut add))
        })?;
        cutters.into_iter().try_for_each(|cutter| cutter.finish(&mut add))?;
    }
    Ok((ledger, spending, first_end))
}
