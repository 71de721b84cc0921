//! Adds jobs up against the grants that they use.

use std::collections::HashMap;

use gpuacct_record::Period;
use gpuacct_slurm::accounts::AccountTree;
use jiff::tz::TimeZone;

use super::balance::Balance;
use super::grant::Grant;
use crate::Judged;
use crate::totals::Totals;

struct Spent {
    grant: Grant,
    times: [Period; 2],
    used: [Totals; 2],
}

pub struct Spending<'a> {
    tree: &'a AccountTree,
    until: i64,
    /// The grants of each account.
    grants: HashMap<String, Vec<Spent>>,
}

impl<'a> Spending<'a> {
    pub fn new(grants: Vec<Grant>, tree: &'a AccountTree, until: i64, zone: &TimeZone) -> Self {
        let mut by_account = HashMap::<_, Vec<_>>::new();
        for grant in grants {
            let (account, times) = (grant.account.clone(), grant.counted_until(until, zone));
            by_account.entry(account).or_default().push(Spent {
                grant,
                times,
                used: Default::default(),
            });
        }
        Self { tree, until, grants: by_account }
    }

    /// `counted` has the sums of the part of the job that counts.
    pub fn add(&mut self, job: &Judged, counted: &Totals) {
        let (cluster, account) = (&job.run.job.cluster, job.run.job.account.as_deref());
        let Some((account, span)) =
            account.filter(|_| !self.grants.is_empty()).zip(job.counted_span())
        else {
            return;
        };
        for name in self.tree.above(cluster, account).chain([account]) {
            let grants = self.grants.get_mut(name).into_iter().flatten();
            for Spent { times, used, .. } in
                grants.filter(|spent| spent.grant.covers(self.tree, cluster, account))
            {
                for (part, used) in times
                    .iter()
                    .zip(used)
                    .filter_map(|(time, used)| Some((time.overlap(span)?, used)))
                {
                    used.add(&counted.scaled(part.secs() as f64 / span.secs() as f64));
                }
            }
        }
    }

    /// Jobs that ended before `known_from` may be missing.
    pub fn balances(self, known_from: i64, zone: &TimeZone) -> Vec<Balance> {
        let balance =
            |spent: Spent| Balance::of(spent.grant, self.until, &spent.used, known_from, zone);
        let mut balances: Vec<_> = self.grants.into_values().flatten().map(balance).collect();
        balances.sort_by(|a, b| a.grant.account.cmp(&b.grant.account));
        balances
    }
}
